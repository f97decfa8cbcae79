"""A folder, which any web server can serve as it is."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from mtpfarm import files
from mtpfarm.events import Silent
from mtpfarm.stores import base
from mtpfarm.stores.base import Frontage, MissingError, Versioned


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def __str__(self) -> str:
        return str(self._root)

    def _locked(self) -> AbstractContextManager[None]:
        return files.locked(self._root / ".mtpfarm", str(self), Silent())

    def read(self, name: str) -> Versioned | None:
        try:
            content = base.whole(self.stream("", name), name)
        except MissingError:
            return None
        return Versioned(content, hashlib.sha256(content).hexdigest())

    def stream(self, shelf: str, name: str) -> Iterator[bytes]:
        path = self._root / shelf / name
        if not path.is_file():
            raise MissingError(f"{path} does not exist.")
        with path.open("rb") as file:
            while chunk := file.read(base.CHUNK_BYTES):
                yield chunk

    def swap(self, name: str, content: bytes, version: str | None) -> bool:
        with self._locked():
            current = self.read(name)
            if (current.version if current else None) != version:
                return False
            files.write(self._root / name, content)
            return True

    def claim(self, shelf: str, name: str, content: bytes) -> bytes:
        self.swap(f"{shelf}/{name}", content, None)
        return (self._root / shelf / name).read_bytes()

    def upload(self, shelf: str, path: Path) -> None:
        with self._locked():
            # Under the lock, a partial file can only be what a killed upload left.
            for leftover in (self._root / shelf).glob(".*.partial"):
                leftover.unlink()
            with files.replacing(self._root / shelf / path.name) as partial:
                shutil.copyfile(path, partial)

    def remove(self, shelf: str, name: str) -> None:
        (self._root / shelf / name).unlink(missing_ok=True)

    def names(self, shelf: str) -> set[str]:
        return {path.name for path in (self._root / shelf).glob("[!.]*")}

    def discard(self, shelf: str) -> bool:
        if found := (self._root / shelf).is_dir():
            with self._locked():
                shutil.rmtree(self._root / shelf)
        return found

    def reveal(self, shelf: str, notes: str) -> None:
        pass

    def show(self, frontage: Frontage) -> None:
        for name, content in frontage.pages.items():
            if (current := self.read(name)) is None or current.content != content:
                files.write(self._root / name, content)
