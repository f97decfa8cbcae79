"""Checks on an unpacked archive's files. Each collects every fault of its kind."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mtpfarm import files
from mtpfarm.archive import packing
from mtpfarm.archive.manifest import Limits, Manifest, list_files
from mtpfarm.archive.report import Check, outcome
from mtpfarm.verify import elf, gpu_code, macho, pe, windows
from mtpfarm.verify.binary import Binary, DamagedError

GROUP = "audit"
_READERS = {elf.MAGIC: elf.read, macho.MAGIC: macho.read}
_HOST_TRUST_STORES = (b"/etc/ssl/certs\0", b"/usr/lib/ssl/certs\0", b"/etc/pki/tls/cert.pem\0")

Binaries = Mapping[str, Binary]


def audit(folder: Path, manifest: Manifest, packed: Sequence[Path] = ()) -> list[Check]:
    limits, gpu = manifest.limits, manifest.gpu
    binaries, unreadable = _read_binaries(folder)
    if limits.windows:  # which ignores case
        binaries = {name.lower(): binary for name, binary in binaries.items()}
        hosts = tuple(name.lower() for name in limits.host_libraries)
        limits = limits.model_copy(update={"host_libraries": hosts})
    size = sum(path.lstat().st_size for path in map(folder.joinpath, _own_files(folder, manifest)))
    found = {
        "files": (
            [*_file_faults(folder, manifest), *unreadable],
            f"all {len(manifest.files)} equal the manifest",
        ),
        "links": (_link_faults(folder), "none dangles or leaves the folder"),
        "libraries": (_library_faults(binaries, limits), "each is shipped or may be the host's"),
        "library path": (_path_faults(binaries), "each file looks only beside itself"),
        "symbols": (_symbol_faults(binaries, limits), "all resolve"),
        "size": (_size_faults(size, packed, limits), f"{size / 2**20:.0f} MiB unpacked"),
    }
    if limits.glibc:
        found["glibc"] = (_glibc_faults(binaries, limits.glibc), f"needs {limits.glibc} at most")
        found["trust store"] = (_trust_faults(folder, binaries), "the host's")
    if limits.macos:
        found["macOS"] = (_macos_faults(binaries, limits.macos), f"needs {limits.macos} at most")
    if limits.windows:
        members = windows.members(folder, packed)
        links = (f"{name} is a link" for name in sorted(members) if members[name])
        found["links"] = (links, "there is none")
        found["names"] = (windows.name_faults(members), "each suits Windows")
        found["stack"] = (windows.stack_faults(folder, binaries), "no aligned AVX move is on it")
        del found["library path"]
    if gpu:
        found["device code"] = (gpu_code.faults(folder, gpu), gpu_code.summary(gpu))
    checks = [outcome(GROUP, name, list(faults), ok) for name, (faults, ok) in found.items()]
    if gpu and gpu.blas_archs is not None:
        checks.append(gpu_code.blas_check(GROUP, gpu))
    return checks


def _read_binaries(folder: Path) -> tuple[dict[str, Binary], list[str]]:
    """By every name that leads to one, links included."""
    real, unreadable = {}, []
    for path in sorted(folder.rglob("*")):
        if read := (pe.read if files.is_pe(path) else _READERS.get(files.magic(path))):
            try:
                real[path.resolve()] = read(path)
            except DamagedError as kind:
                unreadable.append(f"{path.name} is a damaged {kind} file")
    return {
        path.relative_to(folder).as_posix(): real[path.resolve()]
        for path in sorted(folder.rglob("*"))
        if path.exists() and path.resolve() in real
    }, unreadable


def _own_files(folder: Path, manifest: Manifest) -> set[str]:
    present = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    return present - set(manifest.companion.files if manifest.companion else ())


def _file_faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    actual, due = list_files(folder), dict(manifest.files)
    # A companion is there whole, or not at all.
    if manifest.companion and actual.keys() & manifest.companion.files.keys():
        due |= manifest.companion.files
    for name in sorted({*actual, *due}):
        if name not in actual:
            yield f"{name} is missing"
        elif name not in due:
            yield f"{name} is not in the manifest"
        elif actual[name] != due[name]:
            yield f"{name} differs from the manifest"


def _size_faults(size: int, packed: Sequence[Path], limits: Limits) -> Iterator[str]:
    if size > limits.unpacked_mib * 2**20:
        yield f"{size / 2**20:.0f} MiB is over the budget of {limits.unpacked_mib}"
    for archive in packed:
        if archive.stat().st_size > packing.MAX_PACKED_BYTES:
            yield f"{archive.name} is too large for a GitHub release, at 2 GiB or more"


def _link_faults(folder: Path) -> Iterator[str]:
    for link in sorted(path for path in folder.rglob("*") if path.is_symlink()):
        if not link.exists():
            yield f"{link.name} points to nothing"
        elif link.readlink().is_absolute() or not link.resolve().is_relative_to(folder.resolve()):
            yield f"{link.name} points outside the folder"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _glibc_faults(binaries: Binaries, limit: str) -> Iterator[str]:
    for name, binary in binaries.items():
        for library, versions in binary.versions.items():
            for version in sorted(versions):
                if library in binaries:
                    # A library exports each of its version names as a symbol.
                    if version not in binaries[library].exports:
                        yield f"{name} needs {version}, which the shipped {library} lacks"
                elif _is_newer(version, limit):
                    yield f"{name} needs {version}"


def _is_newer(version: str, glibc: str) -> bool:
    """Than that glibc, or than the libstdc++ of GCC 8, which the systems of glibc 2.28 have."""
    family = version.partition("_")[0]
    limit = {"GLIBC": glibc, "GLIBCXX": "3.4.25", "CXXABI": "1.3.11"}.get(family)
    return limit is not None and not (0,) < _numbers(version) <= _numbers(limit)


def _macos_faults(binaries: Binaries, limit: str) -> Iterator[str]:
    for name, binary in binaries.items():
        if binary.least_macos and not (0,) < _numbers(binary.least_macos) <= _numbers(f"{limit}.0"):
            yield f"{name} needs macOS {binary.least_macos}"


def _trust_faults(folder: Path, binaries: Binaries) -> Iterator[str]:
    """A copy of OpenSSL knows only the paths that were compiled into it."""
    for name, binary in binaries.items():
        if "X509_get_default_cert_dir" in binary.exports:
            content = (folder / name).read_bytes()
            if not any(b"\0" + path in content for path in _HOST_TRUST_STORES):
                yield f"{name} does not look in the host's trust store"


def _library_faults(binaries: Binaries, limits: Limits) -> Iterator[str]:
    for name, binary in binaries.items():
        for library in binary.needed:
            if library not in binaries and library not in limits.host_libraries:
                yield f"{name} needs {library}, which is not shipped"


def _path_faults(binaries: Binaries) -> Iterator[str]:
    for name, binary in binaries.items():
        for entry in binary.search_path:
            if entry != binary.own_folder:
                yield f"{name} looks in {entry or 'the current folder'}"
        if not binary.search_path and any(library in binaries for library in binary.needed):
            yield f"{name} does not look beside itself"


def _symbol_faults(binaries: Binaries, limits: Limits) -> Iterator[str]:
    for name, binary in binaries.items():
        reachable = _dependencies(name, binaries)
        prefixes = tuple(
            prefix
            for library, prefix in limits.symbol_prefixes.items()
            if library in binary.needed and library not in binaries
        )
        missing = [
            symbol
            for symbol, library in binary.imports.items()
            if library not in limits.host_libraries
            and not (library is None and symbol.startswith(prefixes))
            and not any(symbol in binaries[other].exports for other in reachable)
        ]
        if missing:
            yield f"{name} has undefined symbols: {', '.join(missing[:3])}"


def _dependencies(name: str, binaries: Binaries) -> list[str]:
    found = [name]
    for current in found:
        found += [new for new in binaries[current].needed if new in binaries and new not in found]
    return found
