"""Read a Mach-O file."""

from pathlib import Path, PurePosixPath

import lief

from mtpfarm.systems.binary import Binary, DamagedError

MAGIC = b"\xcf\xfa\xed\xfe"
_SYSTEM_FOLDERS = ("/usr/lib/", "/System/Library/")

lief.logging.disable()


def read(path: Path) -> Binary:
    file = _parse(path)
    if file.build_version:
        least = ".".join(map(str, file.build_version.minos))
    elif file.version_min:
        least = ".".join(map(str, file.version_min.version))
    else:
        least = "unstated"
    own_name = lief.MachO.LoadCommand.TYPE.ID_DYLIB
    return Binary(
        needed=tuple(_name(each.name) for each in file.libraries if each.command != own_name),
        search_path=tuple(entry.path for entry in file.rpaths),
        own_folder="@loader_path",
        imports={
            str(bound.symbol.name): _name(bound.library.name) if bound.library else None
            for bound in file.bindings
            # Ordinal -3 is a weak definition, which any loaded library may supply.
            if bound.symbol and not bound.weak_import and bound.library_ordinal != -3
        },
        exports=frozenset(str(symbol.name) for symbol in file.exported_symbols),
        least_macos=least.removesuffix(".0"),
    )


def section(path: Path, name: str) -> bytes:
    file = _parse(path)
    return b"".join(bytes(each.content) for each in file.sections if each.name == name)


def _parse(path: Path) -> lief.MachO.Binary:
    file = lief.parse(path)
    if not isinstance(file, lief.MachO.Binary) or not len(file.segments):
        raise DamagedError("Mach-O")
    return file


def _name(install_name: str) -> str:
    """Any other path, such as Homebrew's, stays whole, and so matches nothing that is allowed."""
    if install_name.startswith(_SYSTEM_FOLDERS):
        return PurePosixPath(install_name).name
    return install_name.removeprefix("@rpath/").removeprefix("@loader_path/")
