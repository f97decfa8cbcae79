"""A command of a build step, and the folder that it runs in."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from mtpfarm.events import Halt

OnLine = Callable[[str], None]


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    cwd: str = "."
    """Relative to the workspace, as is every path in a command."""
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    parallel: bool = False
    """It takes `-j`, and can keep every core busy."""


class Workspace(Protocol):
    def put(self, source: Path, destination: str) -> None: ...

    def run(self, command: Command, on_line: OnLine, halt: Halt | None = None) -> int: ...

    def free_bytes(self) -> int: ...

    def get(self, source: str, destination: Path) -> None: ...


def host_variables(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}
