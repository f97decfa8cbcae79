"""Read one file of a release from a store, in pieces, and check it on the way."""

import hashlib
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from mtpfarm.events import Progress, Reporter, Silent
from mtpfarm.formats.index import Release
from mtpfarm.stores import base
from mtpfarm.stores.base import Source

_MIB = 2**20


def arrives_intact(
    source: Source, release: Release, name: str, reporter: Reporter, keep_at: Path | None = None
) -> bool:
    due = release.files[name]
    title = f"{'download' if keep_at else 'read back'} {name}"

    def attempt() -> bool:
        digest, size = hashlib.sha256(), 0
        with (keep_at or Path(os.devnull)).open("wb") as file:
            for chunk in source.stream(release.tag, name):
                size += len(chunk)
                if size > due.size:
                    return False
                digest.update(chunk)
                file.write(chunk)
                progress(size // _MIB, due.size // _MIB)
        return digest.hexdigest() == due.sha256

    with reported(title, due.size, reporter) as progress:
        return base.retried(attempt)


def small_file(source: Source, release: Release, name: str) -> bytes | None:
    """None if the store has lost it, or has other bytes."""
    with suppress(base.MissingError):
        content = base.retried(
            lambda: base.whole(source.stream(release.tag, name), name), patient=False
        )
        if hashlib.sha256(content).hexdigest() == release.files[name].sha256:
            return content
    return None


def reported(title: str, size: int, reporter: Reporter) -> AbstractContextManager[Progress]:
    """A step, if the file is large enough to wait for. Its units are MiB."""
    return (reporter if size > _MIB else Silent()).step(f"{title} ({size // _MIB} MiB)")
