"""A step as a value: what goes in, what runs, what comes out. Its key covers exactly that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property

from mtpfarm import files
from mtpfarm.executors.base import Command, Environment, command_variables


@dataclass(frozen=True)
class Sources:
    """A git tree, or one subfolder of it, to put in the workspace as `src`."""

    tree: str
    subfolder: str
    content_id: str
    """Of the parts that can change the step's output."""
    paths: tuple[str, ...] = ()
    """Those parts. None means the whole tree."""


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

    @property
    def shared(self) -> bool:
        """The others only copy out of a toolchain, which is quicker than a download."""
        return self.sources is not None

    @cached_property
    def inputs(self) -> dict[str, object]:
        return {
            "toolchain": self.environment.digest,
            "sources": self.sources and [self.sources.subfolder, self.sources.content_id],
            "commands": [asdict(command) for command in (*self.probes, *self.commands)],
            "variables": command_variables("workspace", "ccache"),
            "outputs": self.outputs,
            "helper files": {path: files.digest(text) for path, text in self.texts.items()},
            "steps": {
                f"{step.name}/{name}": [step.key, path] for path, (step, name) in self.needs.items()
            },
        }

    @cached_property
    def key(self) -> str:
        return files.digest(self.inputs)
