"""Finished steps, by key. An entry appears in one rename, or not at all."""

from collections.abc import Callable
from pathlib import Path

from mtpfarm import files
from mtpfarm.events import Reporter


class StepCache:
    def __init__(self, root: Path, reporter: Reporter) -> None:
        self._root = root
        self._reporter = reporter

    def entry(self, name: str, key: str) -> Path:
        return self._root / "steps" / f"{name}-{key[:24]}"

    def log(self, name: str, key: str) -> Path:
        return self._root / "logs" / f"{self.entry(name, key).name}.log"

    def obtain(self, name: str, key: str, make: Callable[[Path, Path], None]) -> Path:
        """The entry. If there is none, `make` fills one, given its folder and a scratch folder."""
        entry = self.entry(name, key)
        work = self._root / "work" / entry.name
        if not entry.is_dir():
            with files.locked(work, name, self._reporter):
                if not entry.is_dir():
                    with files.scratch(work):
                        output = work / "output"
                        output.mkdir()
                        make(output, work)
                        entry.parent.mkdir(exist_ok=True)
                        output.rename(entry)
                    return entry
        self._reporter.note(f"{name}: cached")
        return entry
