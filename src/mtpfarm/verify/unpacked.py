"""From the path that `verify` is given to the server, and what came with it."""

from dataclasses import dataclass
from pathlib import Path

from mtpfarm.archive import names, packing
from mtpfarm.archive.manifest import MANIFEST, Manifest
from mtpfarm.errors import ArchiveError, UsageError

SERVER = "llama-server"


@dataclass(frozen=True, kw_only=True)
class Unpacked:
    program: Path
    manifest: Manifest | None = None
    tests: Path | None = None
    """The test bundle, with links to the archive's libraries."""
    packed: tuple[Path, ...] = ()
    """The archive and its companion."""

    @property
    def folder(self) -> Path:
        return self.program.parent


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((names.TAR, names.ZIP, ".tgz"))


def executable(folder: Path, name: str) -> Path:
    for_windows = folder / f"{name}.exe"
    return for_windows if for_windows.is_file() else folder / name


def unpack(path: Path, scratch: Path) -> Unpacked:
    if path.is_file() and not is_archive(path):
        return Unpacked(program=path)
    folder = packing.unpack(path, scratch / "archive") if is_archive(path) else path
    candidates = (
        executable(folder / within, SERVER)
        for within in (".", "bin", "build/bin", "build/bin/Release")
    )
    program = next(filter(Path.is_file, candidates), None)
    if program is None:
        raise UsageError(f"{path} holds no {SERVER}.")
    if program.parent != folder or not (folder / MANIFEST).is_file():
        return Unpacked(program=program)
    try:
        manifest = Manifest.read(folder / MANIFEST)
    except ArchiveError as error:
        raise ArchiveError(f"{error}\nTo test the server alone, give its own path.") from error
    if not is_archive(path):
        return Unpacked(program=program, manifest=manifest)

    packed, tests = [path], None
    if manifest.companion:
        companion = names.companion_beside(path, manifest.companion.prefix)
        if companion.exists():
            packing.unpack_over(companion, folder, scratch / "companion")
            packed.append(companion)
    if names.tests_beside(path).exists():
        tests = packing.unpack(names.tests_beside(path), scratch / "tests")
        link_libraries(folder, tests)
    return Unpacked(program=program, manifest=manifest, tests=tests, packed=tuple(packed))


def link_libraries(folder: Path, into: Path) -> None:
    """A program finds its libraries, and ggml its plugins, in the program's own folder."""
    for library in {*folder.glob("lib*"), *folder.glob("*.dll")}:
        (into / library.name).unlink(missing_ok=True)
        if library.suffix == ".dll":  # a link needs a privilege on Windows
            (into / library.name).hardlink_to(library)
        else:
            (into / library.name).symlink_to(library)
