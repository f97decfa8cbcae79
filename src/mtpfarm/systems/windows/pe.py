"""Read a PE file. Windows ignores case in a library's name, so those come in lower case."""

from collections.abc import Iterator
from pathlib import Path

import lief

from mtpfarm.systems.binary import Binary, DamagedError

MAGIC = b"MZ"
_GNU_LINKER = 2  # its major version. Microsoft's and LLVM's give 14
_ALIGNED_MOVES = ("VMOVAPS", "VMOVAPD", "VMOVDQA", "VMOVDQA32", "VMOVDQA64")
_STACK_ALIGNMENT = 16

lief.logging.disable()


def read(path: Path) -> Binary:
    """A symbol is `library!name`, since an import looks in its own library alone."""
    file, own = _parse(path), path.name.lower()
    needed: list[str] = []
    imports: dict[str, str | None] = {}
    libraries: list[lief.PE.Import | lief.PE.DelayImport] = [*file.imports, *file.delay_imports]
    for library in libraries:
        needed.append(name := str(library.name).lower())
        for entry in library.entries:
            imports[f"{name}!{entry.ordinal if entry.is_ordinal else str(entry.name)}"] = name
    offered = table.entries if (table := file.get_export()) else ()
    return Binary(
        needed=tuple(dict.fromkeys(needed)),
        search_path=(".",),  # Windows looks beside the program first
        own_folder=".",
        imports=imports,
        exports=frozenset(
            f"{own}!{key}" for entry in offered for key in (str(entry.name), entry.ordinal)
        ),
    )


def section(path: Path, name: str) -> bytes:
    """PE keeps eight characters of a section's name."""
    file = _parse(path)  # LIEF frees the sections with it, even while they are being read
    return b"".join(bytes(each.content) for each in file.sections if each.name == name[:8])


def aligned_stack_moves(path: Path) -> Iterator[str]:
    """In code from MinGW, whose GCC cannot give the stack the alignment that these need."""
    import iced_x86  # it is not installed on arm64

    moves = {getattr(iced_x86.Mnemonic, name) for name in _ALIGNED_MOVES}
    stack = (iced_x86.Register.RSP, iced_x86.Register.RBP)
    file = _parse(path)
    if file.optional_header.major_linker_version != _GNU_LINKER:
        return
    for each in file.sections:
        if each.has_characteristic(lief.PE.Section.CHARACTERISTICS.MEM_EXECUTE):
            for instruction in iced_x86.Decoder(64, bytes(each.content), ip=each.virtual_address):
                if (
                    instruction.mnemonic in moves
                    and instruction.memory_base in stack
                    and iced_x86.MemorySizeExt.size(instruction.memory_size) > _STACK_ALIGNMENT
                ):
                    yield f"`{instruction}` at {instruction.ip:#x}"


def _parse(path: Path) -> lief.PE.Binary:
    file = lief.PE.parse(path)
    size = path.stat().st_size
    if file is None or not 0 < max((s.offset + s.size for s in file.sections), default=0) <= size:
        raise DamagedError("PE")
    return file
