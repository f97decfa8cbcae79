"""From the path that `verify` is given to the server, and what came with it."""

from dataclasses import dataclass
from pathlib import Path

from mtpfarm.errors import ArchiveError, UsageError
from mtpfarm.formats import names, packing
from mtpfarm.formats.manifest import MANIFEST, Manifest
from mtpfarm.systems import SYSTEMS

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
    suffixed = (folder / f"{name}{each.program_suffix}" for each in SYSTEMS if each.program_suffix)
    return next(filter(Path.is_file, suffixed), folder / name)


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
    for library in {path for system in SYSTEMS for path in folder.glob(system.library_glob)}:
        (into / library.name).unlink(missing_ok=True)
        if all(each.has_links for each in SYSTEMS if library.match(each.library_glob)):
            (into / library.name).symlink_to(library)
        else:
            (into / library.name).hardlink_to(library)
