"""How the lower layers tell the user what is going on, without printing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

Progress = Callable[[int, int], None]
"""Takes the units done, and their total."""


class Reporter(Protocol):
    def note(self, text: str) -> None: ...

    def step(self, title: str) -> AbstractContextManager[Progress]: ...


class Silent:
    def note(self, text: str) -> None:
        pass

    @contextmanager
    def step(self, title: str) -> Iterator[Progress]:
        yield lambda done, total: None
