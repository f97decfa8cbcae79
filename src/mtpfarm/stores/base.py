"""What the stores have in common: shelves of files, and one document that changes."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol, TypeVar

from mtpfarm.errors import StoreError

CHUNK_BYTES = 2**20
MAX_DOCUMENT_BYTES = 32 * 2**20
ATTEMPTS = 6
FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 900
_TYPES = {".html": "text/html; charset=utf-8", ".json": "application/json", ".md": "text/markdown"}

T = TypeVar("T")


class MissingError(StoreError):
    pass


class PassingError(StoreError):
    """Throttling, a server's error or a broken connection: worth another try."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


def retried(action: Callable[[], T]) -> T:
    attempt = 0
    while True:
        try:
            return action()
        except PassingError as error:
            attempt += 1
            if error.pause > _LONGEST_PAUSE_SECONDS:
                raise StoreError(f"{error} Try again in {error.pause / 60:.0f} min.") from error
            if attempt == ATTEMPTS:
                raise StoreError(f"{error} Gave up after {ATTEMPTS} tries.") from error
            time.sleep(max(error.pause, FIRST_PAUSE_SECONDS * 2 ** (attempt - 1)))


def whole(chunks: Iterator[bytes], name: str) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_DOCUMENT_BYTES:
            raise StoreError(f"{name} is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB.")
    return bytes(content)


def content_type(name: str) -> str:
    return _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")


@dataclass(frozen=True)
class Versioned:
    content: bytes
    version: str


@dataclass(frozen=True, kw_only=True)
class Frontage:
    """What visitors see first. A store shows the parts that it has a place for."""

    latest: str | None
    withdrawn: frozenset[str]
    pages: Mapping[str, bytes]


class Source(Protocol):
    def read(self, name: str) -> Versioned | None:
        """A document at the top."""

    def stream(self, shelf: str, name: str) -> Iterator[bytes]:
        """May raise `MissingError`, and at any point `PassingError`."""


class Store(Source, Protocol):
    def swap(self, name: str, content: bytes, version: str | None) -> bool:
        """Write a document, if it is still at that version. None means that there is none."""

    def claim(self, shelf: str, name: str, content: bytes) -> bytes:
        """Start a shelf with this file, unless it has one of that name. Returns the one it has."""

    def upload(self, shelf: str, path: Path) -> None:
        """The file appears whole or not at all. One of that name may stay as it is."""

    def remove(self, shelf: str, name: str) -> None: ...

    def names(self, shelf: str) -> set[str]: ...

    def discard(self, shelf: str) -> bool:
        """False if there was nothing."""

    def reveal(self, shelf: str, notes: str) -> None:
        """Make a finished shelf readable, where until now it was not."""

    def show(self, frontage: Frontage) -> None:
        """Changes only what differs."""
