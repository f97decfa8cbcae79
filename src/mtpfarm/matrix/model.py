"""The keys of `matrix.yaml`. Their docstrings are what an editor shows."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


def _text(pattern: str, example: str) -> object:
    return Field(pattern=pattern, examples=[example])


_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
Name = Annotated[str, _text(f"^{_SEGMENT}$", "plain_name-1.2")]
TreePath = Annotated[str, _text(f"^{_SEGMENT}(/{_SEGMENT})*$", "tools/ui")]
CMakeName = Annotated[str, _text(r"^[A-Za-z_][A-Za-z0-9_]*$", "GGML_RPC")]
Platform = Literal["linux-x64", "linux-arm64"]
Location = tuple[str | int, ...]


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class SourcePackage(Entry):
    """A Python source package that holds the commit as a git repository."""

    name: Name
    version: Name
    sha256: Annotated[str, _text(r"^[0-9a-f]{64}$", "64 hexadecimal digits")]
    repository: str = ".git/modules/vendor/llama.cpp"
    """Where the repository is, below the package's top folder."""


class WebUiSources(Entry):
    sources: TreePath
    """The folder with all that the web UI is built from."""
    app: TreePath
    """The folder with its package.json."""


class TestProgram(Entry):
    program: Name
    """A CMake target, built from tests/<program>.cpp."""
    args: tuple[str, ...] = ()
    """{scratch} is a folder that the pin's tests share. {model} is a small MTP model."""
    expect: re.Pattern[str] = re.compile("")
    """Must match its output, to show that it ran some cases."""
    needs_patches: bool = False
    """It is added or mended by a patch, so a stock build cannot run it."""


class Pin(Entry):
    commit: Annotated[str, _text(r"^[0-9a-f]{40}$", "the whole hash, 40 hexadecimal digits")]
    version: Name
    """As the commit's own `--version` prints it."""
    revision: int = Field(ge=1)
    """Raise it when a released pin's patches or toolchains change."""
    build_number: int = Field(default=0, ge=0)
    series: Name
    checked: bool = True
    """False for a pin that the project has never built. It is in no release."""
    source_package: SourcePackage | None = None
    web_ui: WebUiSources
    tests: tuple[TestProgram, ...] = Field(min_length=1)
    """Run by the gate, in order."""
    known_limits: dict[str, str] = {}
    """Routes, as `group: name`, whose carrier may be inexact, each with the reason."""


class Series(Entry):
    folder: str
    """Holds the numbered patches. Relative to the matrix."""
    mutants: str | None = None
    """The file that `mutants` reads. Relative to the matrix."""


class Toolchain(Entry):
    kind: Literal["conda"]
    packages: tuple[str, ...]
    """conda-forge specs for every platform. Run `lock` after a change."""
    platforms: dict[Platform, tuple[str, ...]]
    """The platforms to lock, each with its own further specs."""
    probes: tuple[Annotated[tuple[str, ...], Field(min_length=1)], ...] = ()
    """Commands whose first line the manifest records. {triplet} is GCC's prefix."""
    bundle: tuple[Name, ...] = ()
    """Libraries that ship in the archive, under a private name."""
    licences: dict[Name, TreePath] = {}
    """Their licences, by name in the archive: a package, then a path among its licence files."""


class WebUi(Entry):
    toolchain: Name


class Core(Entry):
    toolchain: Name
    cmake: dict[CMakeName, str] = {}


class Plugin(Entry):
    toolchain: Name
    cmake: dict[CMakeName, str] = {}
    target: Name
    """The CMake target that builds it."""
    files: Annotated[
        str, _text(r"^[A-Za-z0-9_][A-Za-z0-9_.+-]*(\*[A-Za-z0-9_.+-]*)?$", "libggml-cpu*")
    ]
    """A glob for its libraries."""
    minimal_target: dict[Platform, Name] = {}
    """What `--minimal` builds instead."""


class VariantPlatform(Entry):
    name: Name
    """The platform as upstream spells it in an archive's name."""
    checked: bool = True
    """False where the project has never built it."""


class VariantLimits(Entry):
    glibc: Annotated[str, _text(r"^[0-9]+\.[0-9]+$", "2.28")]
    """The newest glibc that a binary may need."""
    host_libraries: tuple[Name, ...]
    """All that a binary may need from outside the archive."""
    unpacked_mib: int = Field(ge=1)


class Variant(Entry):
    plugins: tuple[Name, ...] = Field(min_length=1)
    platforms: dict[Platform, VariantPlatform] = Field(min_length=1)
    limits: VariantLimits


class Matrix(Entry):
    schema_number: int = Field(alias="schema", ge=1, le=1)
    upstream: str
    """The git repository to fetch pins from."""
    default_pin: Name
    pins: dict[Name, Pin]
    series: dict[Name, Series]
    toolchains: dict[Name, Toolchain]
    base_image: Annotated[str, _text(r"^\S+$", "debian:12-slim")]
    """A Debian or Ubuntu image, for the Docker executor."""
    web_ui: WebUi
    core: Core
    plugins: dict[Name, Plugin]
    variants: dict[Name, Variant]

    def references(self) -> Iterator[tuple[Location, str, Mapping[str, object]]]:
        """Each use of a name: where it stands, the name, and the section that must hold it."""
        yield ("default_pin",), self.default_pin, self.pins
        yield ("web_ui", "toolchain"), self.web_ui.toolchain, self.toolchains
        yield ("core", "toolchain"), self.core.toolchain, self.toolchains
        for name, pin in self.pins.items():
            yield ("pins", name, "series"), pin.series, self.series
        for name, plugin in self.plugins.items():
            yield ("plugins", name, "toolchain"), plugin.toolchain, self.toolchains
        for name, variant in self.variants.items():
            for index, used in enumerate(variant.plugins):
                yield ("variants", name, "plugins", index), used, self.plugins


def json_schema() -> str:
    return json.dumps(Matrix.model_json_schema(), indent=2) + "\n"
