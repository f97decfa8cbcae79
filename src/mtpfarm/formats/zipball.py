"""The format of Windows: a .zip with its files at the root."""

import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from mtpfarm.errors import ArchiveError
from mtpfarm.formats.members import Guard, Member, top_folder

_UNIX = 3  # as the system that made it, so that a zip from Windows has the same bytes
# zipfile raises the last three for a password, an unknown method, and a name that is not UTF-8.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError, ValueError)


def pack(folder: Path, archive: Path) -> None:
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, path in sorted(paths.items()):
            if path.is_symlink():
                raise ArchiveError(f"{name} is a link, and a zip for Windows can hold none.")
            if path.is_file():
                info = zipfile.ZipInfo(name)  # its time is zip's earliest, 1980
                info.create_system, info.compress_type = _UNIX, zipfile.ZIP_DEFLATED
                mode = 0o755 if path.suffix in (".exe", ".dll") else 0o644
                info.external_attr = (stat.S_IFREG | mode) << 16
                info.file_size = path.stat().st_size
                with path.open("rb") as source, zipped.open(info, "w") as destination:
                    shutil.copyfileobj(source, destination)


def unpack(archive: Path, into: Path) -> Path:
    """A link is unpacked as a file that holds its target, as on Windows."""
    into.mkdir(parents=True, exist_ok=True)
    with _opened(archive) as zipped:
        for info in zipped.infolist():
            path = Path(zipped.extract(info, into))
            if info.external_attr >> 16 & 0o100:
                path.chmod(0o755)
    return top_folder(into)


def members(archive: Path) -> Iterator[Member]:
    with _opened(archive) as zipped:
        for info in zipped.infolist():
            mode = info.external_attr >> 16
            with zipped.open(info) as file:
                yield Member(
                    path=info.filename,
                    name=info.filename,
                    file=None if info.is_dir() or stat.S_ISLNK(mode) else file,
                    link=file.read(4096).decode(errors="replace") if stat.S_ISLNK(mode) else "",
                    attributes=(mode, info.date_time),
                )


@contextmanager
def damage_named(archive: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ArchiveError(f"{archive.name} is not a whole .zip: {error}.") from error


@contextmanager
def _opened(archive: Path) -> Iterator[zipfile.ZipFile]:
    with damage_named(archive), zipfile.ZipFile(archive) as zipped:
        guard = Guard(archive)
        for info in zipped.infolist():
            # As Windows reads it: a backslash parts folders, and a drive is a root.
            path = PureWindowsPath(info.filename)
            guard.admit(("/" if path.drive else "") + path.as_posix(), info.file_size)
        yield zipped
