"""The hash of the code behind a cached result, so that a change to that code makes it stale."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mtpfarm import files, locations


@cache
def code_digest(module: str, package: Path = locations.PACKAGE) -> str:
    """Of the top-level part that holds `module`, and of each part that those import.

    A part counts whole, with its data files, since registries find their modules by name.
    """
    hashes: dict[str, str] = {}
    parts = [module.split(".")[1]]
    for part in parts:
        for path in _files_of(package / part):
            hashes[path.relative_to(package).as_posix()] = files.sha256_of(path)
            if path.suffix == ".py":
                parts += sorted(set(_imported_parts(path)) - set(parts))
    return files.digest(hashes)


def _files_of(part: Path) -> list[Path]:
    paths = (part.with_suffix(".py"), *part.rglob("*"))
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def _imported_parts(path: Path) -> Iterator[str]:
    """Ruff allows no relative import."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((origin + alias.name).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "mtpfarm" and name[1:])
