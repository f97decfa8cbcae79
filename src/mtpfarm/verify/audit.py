"""Checks on an unpacked archive's files. Each collects every fault of its kind."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from elftools.common.exceptions import ELFError

from mtpfarm import files
from mtpfarm.archive.manifest import Limits, Manifest, list_files
from mtpfarm.archive.report import Check, outcome
from mtpfarm.verify import elf
from mtpfarm.verify.elf import Binary

GROUP = "audit"

Binaries = Mapping[str, Binary]


def audit(folder: Path, manifest: Manifest) -> list[Check]:
    limits = manifest.limits
    binaries, unreadable = _read_binaries(folder)
    size = sum(path.lstat().st_size for path in folder.rglob("*")) / 2**20
    oversize = [f"{size:.0f} MiB is over the budget of {limits.unpacked_mib}"]
    found = {
        "files": (
            [*_file_faults(folder, manifest), *unreadable],
            f"all {len(manifest.files)} equal the manifest",
        ),
        "links": (list(_link_faults(folder)), "none dangles or leaves the folder"),
        "glibc": (list(_version_faults(binaries, limits)), f"needs {limits.glibc} at most"),
        "libraries": (list(_library_faults(binaries, limits)), "each is shipped or part of glibc"),
        "library path": (list(_path_faults(binaries)), "$ORIGIN only"),
        "symbols": (list(_symbol_faults(binaries, limits)), "all resolve"),
        "size": (oversize if size > limits.unpacked_mib else [], f"{size:.0f} MiB unpacked"),
    }
    return [outcome(GROUP, name, faults, success) for name, (faults, success) in found.items()]


def _read_binaries(folder: Path) -> tuple[dict[str, Binary], list[str]]:
    """By every name that leads to one, links included."""
    real, unreadable = {}, []
    for path in sorted(folder.rglob("*")):
        if files.is_elf(path):
            try:
                real[path.resolve()] = elf.read(path)
            except (ELFError, ValueError):
                unreadable.append(f"{path.name} is a damaged ELF file")
    return {
        path.relative_to(folder).as_posix(): real[path.resolve()]
        for path in sorted(folder.rglob("*"))
        if path.exists() and path.resolve() in real
    }, unreadable


def _file_faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    actual = list_files(folder)
    for name in sorted({*actual, *manifest.files}):
        if name not in actual:
            yield f"{name} is missing"
        elif name not in manifest.files:
            yield f"{name} is not in the manifest"
        elif actual[name] != manifest.files[name]:
            yield f"{name} differs from the manifest"


def _link_faults(folder: Path) -> Iterator[str]:
    for link in sorted(path for path in folder.rglob("*") if path.is_symlink()):
        if not link.exists():
            yield f"{link.name} points to nothing"
        elif link.readlink().is_absolute() or not link.resolve().is_relative_to(folder.resolve()):
            yield f"{link.name} points outside the folder"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _version_faults(binaries: Binaries, limits: Limits) -> Iterator[str]:
    for name, binary in binaries.items():
        for library, versions in binary.versions.items():
            for version in sorted(versions):
                if library in binaries:
                    # A library exports each of its version names as a symbol.
                    if version not in binaries[library].exports:
                        yield f"{name} needs {version}, which the shipped {library} lacks"
                elif version.startswith("GLIBC_") and not (0,) < _numbers(version) <= _numbers(
                    limits.glibc
                ):
                    yield f"{name} needs {version}"


def _library_faults(binaries: Binaries, limits: Limits) -> Iterator[str]:
    for name, binary in binaries.items():
        for library in binary.needed:
            if library not in binaries and library not in limits.host_libraries:
                yield f"{name} needs {library}, which is not shipped"


def _path_faults(binaries: Binaries) -> Iterator[str]:
    for name, binary in binaries.items():
        for entry in binary.search_path:
            if entry != "$ORIGIN":
                yield f"{name} looks in {entry or 'the current folder'}"
        if not binary.search_path and any(library in binaries for library in binary.needed):
            yield f"{name} does not look beside itself"


def _symbol_faults(binaries: Binaries, limits: Limits) -> Iterator[str]:
    for name, binary in binaries.items():
        reachable = _dependencies(name, binaries)
        missing = [
            symbol
            for symbol, library in binary.imports.items()
            if library not in limits.host_libraries
            and not any(symbol in binaries[other].exports for other in reachable)
        ]
        if missing:
            yield f"{name} has undefined symbols: {', '.join(missing[:3])}"


def _dependencies(name: str, binaries: Binaries) -> list[str]:
    found = [name]
    for current in found:
        found += [new for new in binaries[current].needed if new in binaries and new not in found]
    return found
