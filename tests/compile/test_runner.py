"""The runner and its cache, on the native executor with an empty toolchain."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest

from mtpfarm.compile.step import Sources, Step
from mtpfarm.errors import StepError, StorageError
from mtpfarm.events import Silent
from mtpfarm.executors.base import Command, Environment

EMPTY = Environment(name="empty", platform="any", packages="[]", digest="0")


@pytest.fixture
def step(tiny):
    tree = tiny.plan().tree

    def step(script):
        return Step(
            name="shell",
            environment=EMPTY,
            sources=Sources(tree, "", tree),
            commands=(Command(("sh", "-c", script)),),
            outputs={"result": "out"},
        )

    return step


def run(tiny, step):
    return tiny.farm().runner("native").output(step)


def leftovers(tiny):
    return [*tiny.cache.glob("steps/*"), *(p for p in tiny.cache.glob("work/*") if p.is_dir())]


def test_builds_at_once_run_a_step_once(tiny, step, tmp_path):
    counted = step(f"echo ran >> {tmp_path}/runs; sleep 0.3; cp src/LICENSE out")
    runners = [tiny.farm().runner("native") for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        [entry] = set(pool.map(lambda runner: runner.output(counted), runners))
    assert (entry / "result").read_text() == "Anyone may use this.\n"
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_step_gets_the_output_of_one_that_it_needs(tiny, step):
    second = replace(step("cat in in > out"), needs={"in": (step("printf x > out"), "result")})
    assert (run(tiny, second) / "result").read_text() == "xx"


def test_a_failure_shows_the_first_error_and_the_log_and_leaves_no_entry(tiny, step):
    script = "echo part > out; seq 100; echo 'a.c:1: error: boom'; seq 100; exit 3"
    with pytest.raises(StepError, match=r"status 3.\n  a.c:1: error: boom\n") as raised:
        run(tiny, step(script))
    [log] = tiny.cache.glob("logs/*")
    assert str(raised.value).endswith(str(log))
    assert log.read_text().count("100\n") == 2
    assert leftovers(tiny) == []


def test_a_missing_output_is_named(tiny, step):
    with pytest.raises(StepError, match="made no out"):
        run(tiny, step("true"))


def test_a_full_disk_is_not_shown_as_a_compile_error(tiny, step):
    with pytest.raises(StorageError, match="disk filled up"):
        run(tiny, step("cp src/LICENSE /dev/full"))
    assert leftovers(tiny) == []


def test_nothing_of_the_users_environment_reaches_a_step(tiny, step, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    assert "CXXFLAGS" not in (run(tiny, step("env > out")) / "result").read_text()


def test_ninjas_counts_are_the_progress(tiny, step):
    seen = []

    class Recorder(Silent):
        @contextmanager
        def step(self, title):
            yield lambda *count: seen.append(count)

    runner = replace(tiny.farm(), reporter=Recorder()).runner("native")
    runner.output(step("echo '[1/2] Building'; echo '[2/2] Linking'; touch out"))
    assert seen == [(1, 2), (2, 2)]
