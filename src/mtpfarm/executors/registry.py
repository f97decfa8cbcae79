"""Pick an executor, and say why."""

from pathlib import Path

from mtpfarm.errors import EngineError, UsageError
from mtpfarm.events import Reporter
from mtpfarm.executors.base import Executor
from mtpfarm.executors.native import NativeExecutor

KINDS = ("auto", "docker", "native")


def choose(
    kind: str, *, cache: Path, base_image: str, platform: str, reporter: Reporter
) -> Executor:
    if kind not in KINDS:
        raise UsageError(f"Unknown executor '{kind}'. Choose from: {', '.join(KINDS)}.")
    reason = "it was asked for"
    if kind != "native":
        from mtpfarm.executors.docker import DockerExecutor  # slow to import

        try:
            executor = DockerExecutor(cache, base_image, platform, reporter)
        except EngineError as error:
            if kind == "docker":
                raise EngineError(
                    f"Cannot use Docker, because {error}. "
                    "Start an engine, set DOCKER_HOST, or use --executor native."
                ) from error
            reason = str(error)
        else:
            reporter.note(f"executor: docker, because Docker Engine {executor.version} answers")
            return executor
    reporter.note(f"executor: native, because {reason}")
    return NativeExecutor(cache, reporter)
