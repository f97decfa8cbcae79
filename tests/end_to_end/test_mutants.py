"""The mutants of each pin's patches."""

import pytest
import yaml

from mtpfarm import files, locations
from tests.support.command import mtpfarm

pytestmark = pytest.mark.full


@pytest.mark.parametrize("pin", ["1.0", "0.5"])
def test_no_mutant_survives(pin):
    result = mtpfarm("mutants", "--pin", pin, "--executor", "native")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(" killed ") >= 26


@pytest.mark.parametrize(
    ("replacement", "code", "verdict"), [("// harmless", 1, "SURVIVED"), ("}", 7, "ERROR")]
)
def test_a_survivor_fails_and_a_compile_error_is_no_kill(tmp_path, replacement, code, verdict):
    files.copy(locations.defaults() / "matrix.yaml", tmp_path / "matrix.yaml")
    listing = yaml.safe_load((locations.defaults() / "patches/mutants.yaml").read_bytes())
    comment = "// false while pending_h, the carrier, holds zeros instead of a row of the sequence"
    listing["mutants"]["no-replay"]["edits"][0] |= {"find": comment, "replace": replacement}
    files.write(tmp_path / "patches/mutants.yaml", yaml.safe_dump(listing).encode())
    result = mtpfarm("mutants", "--only", "no-replay", "--executor", "native", cwd=tmp_path)
    assert (result.returncode, verdict in result.stdout) == (code, True)
