"""The kinds of value that `matrix.yaml` holds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


def text(pattern: str, example: str) -> object:
    return Field(pattern=pattern, examples=[example])


_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
Name = Annotated[str, text(f"^{_SEGMENT}$", "plain_name-1.2")]
TreePath = Annotated[str, text(f"^{_SEGMENT}(/{_SEGMENT})*$", "tools/ui")]
CMakeName = Annotated[str, text(r"^[A-Za-z_][A-Za-z0-9_]*$", "GGML_RPC")]
Version = Annotated[str, text(r"^[0-9]+(\.[0-9]+)*$", "12.4")]
GlibcVersion = Annotated[str, text(r"^[0-9]+\.[0-9]+$", "2.28")]
Image = Annotated[str, text(r"^[A-Za-z0-9][A-Za-z0-9_.:/@-]*$", "debian:12-slim")]
Platform = Literal["linux-x64", "linux-arm64", "macos-arm64", "win-x64"]
Location = tuple[str | int, ...]


class Entry(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )
