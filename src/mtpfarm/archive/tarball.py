"""Packing that depends on content alone, and unpacking that stays inside its folder."""

import gzip
import hashlib
import io
import tarfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mtpfarm.errors import ArchiveError

SUFFIX = ".tar.gz"
MAX_BYTES = 8 * 2**30
MAX_FILES = 20_000
MAX_PACKED_BYTES = 2**31 - 1
"""GitHub takes no larger release asset."""
_MAX_READ = 16 * 2**20


def companion_beside(archive: Path, prefix: str) -> Path:
    return archive.with_name(f"{prefix}-{archive.name}")


def tests_beside(archive: Path) -> Path:
    return companion_beside(archive, "tests")


def report_beside(archive: Path) -> Path:
    return archive.with_name(f"{archive.name.removesuffix(SUFFIX)}.report.json")


def pack(folder: Path, top: str, archive: Path, effort: int = 6) -> None:
    """Write the content of `folder` as the one folder `top`, in order of name."""
    with (
        archive.open("wb") as file,
        gzip.GzipFile(
            filename="", mode="wb", compresslevel=effort, fileobj=file, mtime=0
        ) as zipped,
        tarfile.open(fileobj=zipped, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        tar.add(folder, arcname=top, filter=_anonymous)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.isdir() or member.issym() or member.mode & 0o100 else 0o644
    return member.replace(mtime=0, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)


def unpack_over(archive: Path, folder: Path, scratch: Path) -> None:
    """Add the files of a companion to a folder. Links are left out, and none is followed."""
    top = unpack(archive, scratch)
    for path in sorted(top.rglob("*")):
        if path.is_file() and not path.is_symlink():
            destination = folder / path.relative_to(top)
            if not destination.parent.resolve().is_relative_to(folder.resolve()):
                raise ArchiveError(f"{archive.name} is unsafe: {path.name} leaves the folder.")
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.replace(destination)


def unpack(archive: Path, into: Path) -> Path:
    """Unpack, and return the archive's one top folder, or `into` if it has no such folder."""
    into.mkdir(parents=True, exist_ok=True)
    with _opened(archive) as tar:
        for member in _members(tar, archive):
            tar.extract(member, into, filter="data")
    entries = list(into.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else into


def read(archive: Path, names: Collection[str]) -> dict[str, bytes]:
    """Those of some small files that it has, by their path below its top folder."""
    with _opened(archive) as tar:
        return {name: file.read(_MAX_READ) for name, file in _files(tar, archive) if name in names}


def hashes(archive: Path) -> dict[str, str]:
    """The SHA-256 of each file, by its path below the top folder."""
    with _opened(archive) as tar:
        return {
            name: hashlib.file_digest(file, "sha256").hexdigest()
            for name, file in _files(tar, archive)
        }


@dataclass(frozen=True)
class Member:
    content: str
    """A file's SHA-256, or a link's target."""
    attributes: tuple[object, ...]
    """Its kind, mode, owner and time."""


def members(archive: Path) -> dict[str, Member]:
    """All that it holds, by whole path."""
    found = {}
    with _opened(archive) as tar:
        for each in _members(tar, archive):
            content = each.linkname
            if each.isfile():
                content = hashlib.file_digest(tarfile.ExFileObject(tar, each), "sha256").hexdigest()
            owner = (each.uid, each.gid, each.uname, each.gname)
            found[each.name] = Member(content, (each.type, each.mode, *owner, each.mtime))
    return found


@contextmanager
def _opened(archive: Path) -> Iterator[tarfile.TarFile]:
    try:
        with gzip.open(archive) as zipped, tarfile.open(fileobj=zipped, mode="r:") as tar:
            yield tar
            zipped.read(2**20)  # through tar's padding, to gzip's checksum
    except tarfile.FilterError as error:
        raise ArchiveError(f"{archive.name} is unsafe: {error}.") from error
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, KeyError) as error:
        raise ArchiveError(f"{archive.name} is not a whole .tar.gz: {error}.") from error


def _members(tar: tarfile.TarFile, archive: Path) -> Iterator[tarfile.TarInfo]:
    size = 0
    for count, member in enumerate(tar, start=1):
        size += member.size
        if count > MAX_FILES or size > MAX_BYTES:
            raise ArchiveError(
                f"{archive.name} holds more than {MAX_FILES} files or {MAX_BYTES // 2**30} GiB."
            )
        name = PurePosixPath(member.name)
        if name.is_absolute() or ".." in name.parts:
            raise ArchiveError(f"{archive.name} is unsafe: {name} leaves the folder.")
        yield member


def _files(tar: tarfile.TarFile, archive: Path) -> Iterator[tuple[str, io.BufferedReader]]:
    for member in _members(tar, archive):
        if member.isfile():
            yield member.name.partition("/")[2], tarfile.ExFileObject(tar, member)
