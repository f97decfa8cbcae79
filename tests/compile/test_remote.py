import itertools

import pytest

from mtpfarm.compile.cache import remote
from mtpfarm.compile.cache.local import StepCache
from mtpfarm.events import Silent
from tests.support.s3 import READER

pytestmark = pytest.mark.posix


class Notes(Silent, list):
    def note(self, text):
        self.append(text)


@pytest.fixture
def on_a_new_machine(tmp_path, monkeypatch):
    machines = itertools.count()

    def obtain(addresses):
        """Whether it was built here, and the warnings."""
        monkeypatch.setenv(remote.VARIABLE, str(addresses))
        notes, built = Notes(), []

        def make(output, _):
            built.append(True)
            (output / "bin").mkdir()
            (output / "bin/tool").touch(0o755)
            (output / "bin/link").symlink_to("tool")

        cache = StepCache(
            tmp_path / f"machine-{next(machines)}", notes, remote.from_environment(notes)
        )
        link = cache.obtain("core", "key", make, shared=True) / "bin/link"
        assert (link.is_symlink(), link.stat().st_mode & 0o100) == (True, 0o100)
        return bool(built), " ".join(note for note in notes if note.startswith("warning"))

    return obtain


def test_a_step_goes_from_machine_to_machine_and_from_cache_to_cache(on_a_new_machine, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    results = [
        on_a_new_machine(addresses) for addresses in (f"{first},", f"{second},{first}", second)
    ]
    assert results == [(True, ""), (False, ""), (False, "")]


def test_a_corrupt_entry_is_built_again_and_replaced(on_a_new_machine, tmp_path):
    on_a_new_machine(tmp_path / "remote")
    [packed] = tmp_path.glob("remote/*/*.tar.gz")
    packed.write_bytes(packed.read_bytes() + b"\0")
    built, warnings = on_a_new_machine(tmp_path / "remote")
    assert (built, "corrupt" in warnings) == (True, True)
    assert on_a_new_machine(tmp_path / "remote") == (False, "")


def test_a_cache_out_of_reach_costs_one_warning(on_a_new_machine):
    built, warnings = on_a_new_machine("s3://bucket/cache")
    assert (built, warnings.count("warning"), "out of reach" in warnings) == (True, 1, True)


@pytest.mark.real
def test_a_read_only_bucket_serves_what_it_has(on_a_new_machine, bucket, monkeypatch):
    assert on_a_new_machine(bucket) == (True, "")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER)
    assert on_a_new_machine(bucket) == (False, "")
    built, warnings = on_a_new_machine(f"{bucket}/empty")
    assert (built, "cannot be written to" in warnings) == (True, True)
