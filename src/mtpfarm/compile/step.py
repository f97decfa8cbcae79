"""A step as a value: what goes in, what runs, what comes out. Its key covers exactly that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property

from mtpfarm import files
from mtpfarm.executors.base import Command, Environment


@dataclass(frozen=True)
class Sources:
    """A git tree, or one subfolder of it, to put in the workspace as `src`."""

    tree: str
    subfolder: str
    content_id: str
    """Of the parts that can change the step's output."""


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    environment: Environment
    sources: Sources | None
    commands: tuple[Command, ...]
    outputs: Mapping[str, str]
    """Paths in the workspace, by their name in the cache entry."""
    probes: tuple[Command, ...] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    """Small files to put in the workspace, by path."""
    needs: Mapping[str, tuple["Step", str]] = field(default_factory=dict)
    """Another step and one of its outputs, by the path to put that at."""

    @cached_property
    def key(self) -> str:
        return files.digest(
            {
                "toolchain": self.environment.digest,
                "sources": self.sources and [self.sources.subfolder, self.sources.content_id],
                "commands": [asdict(command) for command in (*self.probes, *self.commands)],
                "outputs": self.outputs,
                "texts": self.texts,
                "needs": {path: [step.key, name] for path, (step, name) in self.needs.items()},
            }
        )
