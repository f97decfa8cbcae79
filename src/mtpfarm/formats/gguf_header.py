"""The header of a GGUF file. Its tensors are left to the server, which knows more types."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from mtpfarm.errors import UsageError

MAX_BYTES = 2**30
_MOST_ITEMS = 2**23
_STRING, _ARRAY = 8, 9
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))


@dataclass(frozen=True)
class Header:
    values: dict[str, Any]
    """Without the arrays."""
    tensors: tuple[str, ...]

    def of_the_model(self, key: str) -> Any:
        return self.values.get(f"{self.values.get('general.architecture')}.{key}")


def read(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            return _Reader(file).header()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"{path} is not a readable GGUF file: {cause}.") from error


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._left = min(os.fstat(file.fileno()).st_size, MAX_BYTES)

    def header(self) -> Header:
        if self._take(4) != b"GGUF":
            raise ValueError("it does not begin with GGUF")
        if (version := self._number("I")) not in (2, 3):
            raise ValueError(f"it has version {version}, or another byte order")
        tensors, keys = self._count(), self._count()
        values = {self._string(): self._value() for _ in range(keys)}
        names = []
        for _ in range(tensors):
            names.append(self._string())
            self._take(8 * self._number("I") + 4 + 8)  # its shape, type and place
        return Header({k: v for k, v in values.items() if v is not None}, tuple(names))

    def _take(self, size: int) -> bytes:
        if size > self._left:
            raise ValueError("its header is cut short, or longer than 1 GiB")
        self._left -= size
        return self._file.read(size)

    def _number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._take(struct.calcsize(f"<{code}")))[0]

    def _count(self) -> int:
        if (count := self._number("Q")) > _MOST_ITEMS:
            raise ValueError(f"its header lists more than {_MOST_ITEMS:,} of something")
        return int(count)

    def _string(self) -> str:
        return self._take(self._number("Q")).decode(errors="replace")

    def _value(self) -> Any:
        if (kind := self._number("I")) != _ARRAY:
            return self._string() if kind == _STRING else self._number(_code(kind))
        kind, count = self._number("I"), self._count()
        if kind == _STRING:
            for _ in range(count):
                self._take(self._number("Q"))
        else:
            self._take(count * struct.calcsize(f"<{_code(kind)}"))
        return None


def _code(kind: int) -> str:
    if kind not in _SCALARS:
        raise ValueError(f"its header has a value of the unknown type {kind}")
    return _SCALARS[kind]
