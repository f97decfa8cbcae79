"""Run steps on an executor, with progress, a log, and the cause of a failure."""

import json
import re
import shlex
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO

from mtpfarm import files
from mtpfarm.compile.cache import StepCache
from mtpfarm.compile.step import Step
from mtpfarm.errors import StepError, StorageError
from mtpfarm.events import Progress, Reporter
from mtpfarm.executors.base import Command, Environment, Executor, Workspace
from mtpfarm.source.store import SourceStore

_VERSIONS = "versions.json"
_NINJA_COUNT = re.compile(r"\[(\d+)/(\d+)\] ")
_ERROR = re.compile(r"\berror\b[: ]|undefined reference|CMake Error")
_EXCERPT_LINES = 12


def found_versions(entry: Path) -> dict[str, str]:
    return dict(json.loads((entry / _VERSIONS).read_bytes()))


@dataclass(frozen=True)
class Session:
    """A workspace in which each command is logged, and must succeed."""

    name: str
    workspace: Workspace
    log: TextIO
    progress: Progress

    def run(self, command: Command) -> str:
        """Returns the first line that the command printed."""
        self.log.write(f"$ {shlex.join(command.argv)}\n")
        first: list[str] = []
        cause: list[str] = []
        last: deque[str] = deque(maxlen=_EXCERPT_LINES)
        disk_full = False

        def on_line(line: str) -> None:
            nonlocal disk_full
            self.log.write(line + "\n")
            if count := _NINJA_COUNT.match(line):
                self.progress(int(count[1]), int(count[2]))
                return
            disk_full |= "no space left on device" in line.lower()
            if not first:
                first.append(line)
            if len(cause) < _EXCERPT_LINES and (cause or _ERROR.search(line)):
                cause.append(line)
            last.append(line)

        if status := self.workspace.run(command, on_line):
            if disk_full:
                raise StorageError(
                    f"The disk filled up during step {self.name}. Free some space and run again; "
                    "finished steps are kept."
                )
            excerpt = "".join(f"  {line[:300]}\n" for line in cause or last)
            raise StepError(
                f"Step {self.name} failed: {command.argv[0]} exited with status {status}.\n"
                f"{excerpt}Full log: {self.log.name}"
            )
        return first[0] if first else ""


class Runner:
    def __init__(
        self, cache: StepCache, store: SourceStore, executor: Executor, reporter: Reporter
    ) -> None:
        self.cache = cache
        self.store = store
        self.executor = executor
        self._reporter = reporter
        self._entries: dict[str, Path] = {}

    def output(self, step: Step) -> Path:
        """The step's cache entry, after running it and the steps that it needs if there is none."""
        if step.key not in self._entries:
            self._entries[step.key] = self.cache.obtain(
                step.name, step.key, partial(self._make, step), shared=step.sources is not None
            )
        return self._entries[step.key]

    @contextmanager
    def session(
        self, name: str, key: str, environment: Environment, scratch: Path
    ) -> Iterator[Session]:
        self.executor.prepare(environment)
        path = self.cache.log(name, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            self._reporter.step(name) as progress,
            path.open("w", encoding="utf-8", buffering=1) as log,
            self.executor.workspace(environment, scratch) as workspace,
        ):
            yield Session(name, workspace, log, progress)

    def _make(self, step: Step, output: Path, scratch: Path) -> None:
        needed = {path: self.output(other) / name for path, (other, name) in step.needs.items()}
        with self.session(step.name, step.key, step.environment, scratch) as session:
            with files.scratch(scratch / "inputs") as inputs:
                if step.sources:
                    self.store.export(step.sources.tree, inputs / "src", step.sources.subfolder)
                for path, text in step.texts.items():
                    files.write(inputs / path, text.encode())
                for path, source in needed.items():
                    files.copy(source, inputs / path)
                session.workspace.put(inputs, ".")
            versions = {probe.argv[0]: session.run(probe) for probe in step.probes}
            for command in step.commands:
                session.run(command)
            for name, path in step.outputs.items():
                try:
                    session.workspace.get(path, output / name)
                except FileNotFoundError as error:
                    raise StepError(
                        f"Step {step.name} made no {path}.\nFull log: {session.log.name}"
                    ) from error
            files.write(output / _VERSIONS, json.dumps(versions).encode())
