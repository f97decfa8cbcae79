"""The JSON Schema of `matrix.yaml`, which editors use."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from types import ModuleType

from mtpfarm.matrix import model, toolchain


def json_schema() -> str:
    schema = model.Matrix.model_json_schema()
    described = {model.Matrix.__name__: schema, **schema["$defs"]}
    for module in (model, toolchain):
        for entry, key, text in _docstrings(module):
            described[entry]["properties"][key]["description"] = text
    return json.dumps(schema, indent=2) + "\n"


def _docstrings(module: ModuleType) -> Iterator[tuple[str, str, str]]:
    """pydantic can read these too, but does so at import, which slows every task."""
    for entry in ast.parse(inspect.getsource(module)).body:
        if isinstance(entry, ast.ClassDef):
            for pair in pairwise(entry.body):
                match pair:
                    case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                        yield entry.name, key, text
