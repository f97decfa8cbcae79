"""Finished steps, by key. An entry appears in one rename, or not at all."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mtpfarm import files
from mtpfarm.compile.remote import RemoteCache
from mtpfarm.events import Reporter

Make = Callable[[Path, Path], None]
"""Fills an entry, given its folder and a scratch folder."""


class StepCache:
    def __init__(self, root: Path, reporter: Reporter, remotes: Sequence[RemoteCache] = ()) -> None:
        self._root = root
        self._reporter = reporter
        self._remotes = remotes

    def entry(self, name: str, key: str) -> Path:
        return self._root / "steps" / f"{name}-{key[:24]}"

    def log(self, name: str, key: str) -> Path:
        return self._root / "logs" / f"{self.entry(name, key).name}.log"

    def obtain(self, name: str, key: str, make: Make, *, shared: bool = False) -> Path:
        """A `shared` entry may come from a remote cache, and goes to those that lack it."""
        entry = self.entry(name, key)
        remotes = self._remotes if shared else ()
        work = self._root / "work" / entry.name
        if not entry.is_dir():
            with files.locked(work, name, self._reporter):
                if not entry.is_dir():
                    with files.scratch(work):
                        output = work / "output"
                        if any(remote.fetch(entry.name, output, work) for remote in remotes):
                            self._reporter.note(f"{name}: from the remote cache")
                        else:
                            output.mkdir()
                            make(output, work)
                        entry.parent.mkdir(exist_ok=True)
                        output.rename(entry)
                        for remote in remotes:
                            remote.offer(entry, work)
                    return entry
        self._reporter.note(f"{name}: cached")
        return entry

    def share(self, entry: Path) -> None:
        """Put an entry that this machine already had in each remote cache that lacks it."""
        work = self._root / "work" / entry.name
        with files.locked(work, entry.name, self._reporter), files.scratch(work):
            for remote in self._remotes:
                remote.offer(entry, work)
