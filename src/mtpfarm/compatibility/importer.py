"""Serve the tables of `moves.py` to whoever imports an old name. No old module has a file."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

from mtpfarm.compatibility.moves import FORMER_PROPERTIES, MOVED, RENAMED_KEYWORDS

_PACKAGE = "mtpfarm."
_CHANGED = {name.partition(":")[0] for name in (*MOVED, *RENAMED_KEYWORDS, *FORMER_PROPERTIES)}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_PACKAGE) or (short := name.removeprefix(_PACKAGE)) not in _CHANGED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:  # a folder without one is what git left of a moved package
            spec.loader = _Amending(spec.loader, short)  # type: ignore[assignment]
            return spec
        is_package = any(other.startswith(f"{short}.") for other in MOVED)
        return ModuleSpec(name, _Forwarding(short), is_package=is_package)  # type: ignore[arg-type]


class _Amending:
    """Loads a module that still exists, and adds what it once had."""

    def __init__(self, loader: Any, name: str) -> None:
        self._loader = loader
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _forward_names(module, self._name)
        for cls, renamed in _classes_of(module, self._name, RENAMED_KEYWORDS):
            for name, member in list(vars(cls).items()):
                if isinstance(member, FunctionType):
                    setattr(cls, name, _accepting(member, renamed))
        for cls, properties in _classes_of(module, self._name, FORMER_PROPERTIES):
            for name, getter in properties.items():
                setattr(cls, name, property(getter))


class _Forwarding:
    """Stands for a module that is gone."""

    def __init__(self, name: str) -> None:
        self._name = name

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if any(other.startswith((f"{self._name}:", f"{self._name}.")) for other in MOVED):
            _forward_names(module, self._name)
        else:  # it moved whole, so both names are one module
            sys.modules[module.__name__] = importlib.import_module(_PACKAGE + MOVED[self._name])


def _forward_names(module: ModuleType, old: str) -> None:
    def moved(name: str) -> object:
        if new := MOVED.get(f"{old}:{name}"):
            return pkgutil.resolve_name(_PACKAGE + new)
        if name == "__all__":
            return _public_names(module, old)
        if f"{old}.{name}" in MOVED:
            return importlib.import_module(f"{module.__name__}.{name}")
        # `from package import submodule` asks here first, and must not start a circular import.
        path = vars(module).get("__path__", ())
        if old in MOVED and not name.startswith("__") and not PathFinder.find_spec(name, path):
            return getattr(importlib.import_module(_PACKAGE + MOVED[old]), name)
        raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")

    vars(module)["__getattr__"] = moved


def _public_names(module: ModuleType, old: str) -> list[str]:
    names = {*vars(module), *(key.partition(":")[2] for key in MOVED if key.startswith(f"{old}:"))}
    if old in MOVED:
        names.update(vars(importlib.import_module(_PACKAGE + MOVED[old])))
    return sorted(name for name in names if not name.startswith("_"))


def _classes_of(
    module: ModuleType, name: str, table: Mapping[str, Mapping[str, Any]]
) -> list[tuple[type, Mapping[str, Any]]]:
    return [
        (getattr(module, key.partition(":")[2]), row)
        for key, row in table.items()
        if key.startswith(f"{name}:")
    ]


def _accepting(function: FunctionType, renamed: Mapping[str, str]) -> Callable[..., object]:
    if set(function.__code__.co_varnames).isdisjoint(renamed.values()):
        return function

    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        # `dataclasses.replace` passes both, and the old one is the change.
        old = {new: keywords.pop(name) for name, new in renamed.items() if name in keywords}
        return function(*arguments, **keywords | old)

    return call
