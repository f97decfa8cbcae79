"""What an archive may hold, in either format."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from mtpfarm.errors import ArchiveError

MAX_BYTES = 8 * 2**30
MAX_FILES = 20_000
MAX_PATH_CHARACTERS = 1000
MAX_DEPTH = 32


@dataclass(frozen=True)
class Member:
    path: str
    name: str
    """Its path below the archive's top folder."""
    file: IO[bytes] | None
    """Open until the next member is asked for."""
    link: str
    attributes: tuple[object, ...]
    """Its kind, mode, owner and time."""


class Guard:
    """Sees each member before it is read."""

    def __init__(self, archive: Path) -> None:
        self._archive = archive
        self._count = self._size = 0

    def admit(self, path: str, size: int) -> None:
        self._count, self._size = self._count + 1, self._size + size
        if self._count > MAX_FILES or self._size > MAX_BYTES:
            raise ArchiveError(
                f"{self._archive.name} holds more than {MAX_FILES} files "
                f"or {MAX_BYTES // 2**30} GiB."
            )
        self.require_short(path)
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            raise ArchiveError(f"{self._archive.name} is unsafe: {path} leaves the folder.")

    def require_short(self, path: str) -> None:
        if len(path) > MAX_PATH_CHARACTERS or len(PurePosixPath(path).parts) > MAX_DEPTH:
            raise ArchiveError(
                f"{self._archive.name} has a path of more than {MAX_PATH_CHARACTERS} characters "
                f"or {MAX_DEPTH} levels: {path[:60]}..."
            )


def top_folder(unpacked: Path) -> Path:
    entries = list(unpacked.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else unpacked
