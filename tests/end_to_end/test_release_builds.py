"""Whole release builds of each pin, and their mutants."""

import pytest
import yaml

from mtpfarm import files, locations
from mtpfarm.formats.manifest import Manifest
from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.checks import prerequisites
from tests.support.command import mtpfarm
from tests.support.needs import program
from tests.support.reports import STOCK_0_5, titles
from tests.support.slot_files import reply_after_restoring

pytestmark = pytest.mark.full

TOOLS = {"llama-server", "llama-cli", "llama-bench", "llama-quantize", "libggml-rpc.so"}


@pytest.mark.parametrize("pin", ["1.0", "0.5"])
def test_a_release_archive_is_whole_and_passes_every_check(
    build_llama, oldest_image, tmp_path, pin
):
    program(prerequisites.emulator())
    built = build_llama("--pin", pin)
    assert (built.code, built.archive.parent) == (0, built.dist)
    assert {check["status"] for check in built.report["checks"]} == {"passed"}
    names = set(Manifest.read(built.unpack(tmp_path) / "manifest.json").files)
    assert names >= TOOLS | {"licenses/web-ui.txt", "mtp-prompt-cache-fix.patch"}
    assert len([name for name in names if name.startswith("libggml-cpu-")]) >= 8
    assert not [name for name in names if name.startswith("test-") or "connect" in name]


@pytest.mark.engine
def test_docker_reproduces_the_release_archive(build_llama, base_image):
    archive = build_llama("--pin", "1.0").archive
    result = mtpfarm("reproduce", archive, "--executor", "docker", "--base-image", base_image)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(files.sha256_of(archive)) == 2


def test_stock_0_5_fails_its_six_routes(build_llama):
    stock = build_llama("--pin", "0.5", "--minimal", "--stock")
    assert (stock.code, titles(stock.report, "failed")) == (1, STOCK_0_5)


def test_a_slot_file_of_stock_0_5_is_reused_and_makes_no_bad_pair(build_llama, tmp_path):
    stock, fixed = build_llama("--pin", "0.5", "--minimal", "--stock"), build_llama("--pin", "0.5")
    # No opener: that file never held the draft's cache.
    assert reply_after_restoring(stock, fixed, tmp_path, alphabet(880)).findings() == []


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
