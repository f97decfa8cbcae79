"""Read an ELF file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection, GNUVerSymSection
from elftools.elf.sections import SymbolTableSection

from mtpfarm.verify.binary import Binary, DamagedError

MAGIC = b"\x7fELF"


@contextmanager
def _opened(path: Path) -> Iterator[ELFFile]:
    with path.open("rb") as file:
        try:
            yield ELFFile(file)
        except (ELFError, ValueError) as error:
            raise DamagedError("ELF") from error


def section(path: Path, name: str) -> bytes:
    with _opened(path) as elf:
        found = elf.get_section_by_name(name)
        return bytes(found.data()) if found else b""


def read(path: Path) -> Binary:
    needed: list[str] = []
    search_path: list[str] = []
    versions: dict[str, set[str]] = {}
    library_of_version: dict[int, str] = {}
    imports: dict[str, str | None] = {}
    exports = set()
    with _opened(path) as elf:
        dynamic, version_needs, version_of, symbols = map(
            elf.get_section_by_name, (".dynamic", ".gnu.version_r", ".gnu.version", ".dynsym")
        )
        if isinstance(dynamic, DynamicSection):
            strings = elf.get_section(dynamic["sh_link"]).data()
            for tag in dynamic.iter_tags():
                if tag["d_tag"] in ("DT_NEEDED", "DT_RPATH", "DT_RUNPATH"):
                    text = strings[tag["d_val"] : strings.index(0, tag["d_val"])].decode()
                    (needed if tag["d_tag"] == "DT_NEEDED" else search_path).extend(text.split(":"))
        if isinstance(version_needs, GNUVerNeedSection):
            for library, entries in version_needs.iter_versions():
                for entry in entries:
                    versions.setdefault(str(library.name), set()).add(entry.name)
                    library_of_version[entry["vna_other"]] = str(library.name)
        if isinstance(symbols, SymbolTableSection):
            for index, symbol in enumerate(symbols.iter_symbols()):
                if symbol["st_shndx"] != "SHN_UNDEF":
                    exports.add(symbol.name)
                elif symbol["st_info"]["bind"] == "STB_GLOBAL":
                    number = 0
                    if isinstance(version_of, GNUVerSymSection):
                        number = version_of.get_symbol(index)["ndx"]
                    imports[symbol.name] = library_of_version.get(number)
    return Binary(
        needed=tuple(needed),
        search_path=tuple(search_path),
        own_folder="$ORIGIN",
        versions=versions,
        imports=imports,
        exports=frozenset(exports),
    )
