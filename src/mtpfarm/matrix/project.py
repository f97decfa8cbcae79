"""A matrix in its folder, and the builds that can be picked from it."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from mtpfarm import locations
from mtpfarm.errors import UsageError
from mtpfarm.matrix.model import Matrix, Pin, Platform, Series, Variant
from mtpfarm.matrix.yaml_file import YamlFile, suggestion

FIXED_SUFFIX = "-mtp-fixed"
DEFAULT_VARIANT = "cpu"
_MACHINES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64"}


def host_platform() -> str:
    machine = platform.machine().lower()
    return f"{platform.system().lower()}-{_MACHINES.get(machine, machine)}"


def stamp(pin: Pin, *, stock: bool = False) -> str:
    """The commit, as the build string gives it."""
    return pin.commit[:12] + ("" if stock else FIXED_SUFFIX)


def release_tag(pin: Pin, *, stock: bool = False) -> str:
    return f"{pin.version}-r{pin.revision}-{stamp(pin, stock=stock)}"


@dataclass(frozen=True, kw_only=True)
class Target:
    """One archive to build, and its names."""

    pin_name: str
    pin: Pin
    variant_name: str
    variant: Variant
    platform: Platform
    minimal: bool = False
    stock: bool = False

    @property
    def stamp(self) -> str:
        return stamp(self.pin, stock=self.stock)

    @property
    def tag(self) -> str:
        return release_tag(self.pin, stock=self.stock)

    @property
    def narrowed(self) -> tuple[str, ...]:
        return ("minimal",) if self.minimal else ()

    @property
    def platform_name(self) -> str:
        return self.variant.platforms[self.platform].name

    @property
    def folder_name(self) -> str:
        return f"llama-{self.tag}"

    @property
    def archive_name(self) -> str:
        return "-".join((self.folder_name, "bin", self.platform_name, *self.narrowed)) + ".tar.gz"


@dataclass(frozen=True)
class Project:
    path: Path
    matrix: Matrix

    @classmethod
    def load(cls, path: Path | None = None) -> "Project":
        """The given matrix, else the current folder's, else the default one."""
        if path is None:
            path = Path("matrix.yaml")
            if not path.exists():
                path = locations.defaults() / path
        file = YamlFile(path)
        matrix = file.parse(Matrix)
        if dangling := [
            file.message(location, f"'{name}' is not defined. {suggestion(name, section)}")
            for location, name, section in matrix.references()
            if name not in section
        ]:
            raise UsageError("\n".join(dangling))
        return cls(path.resolve(), matrix)

    def find(self, relative: str) -> Path:
        """A file beside the matrix, else the default of that name."""
        own, default = self.path.parent / relative, locations.defaults() / relative
        return default if default.exists() and not own.exists() else own

    def pin_name(self, name: str | None) -> str:
        name = name or self.matrix.default_pin
        if name not in self.matrix.pins:
            raise UsageError(f"Unknown pin '{name}'. {suggestion(name, self.matrix.pins)}")
        return name

    def series(self, pin: Pin) -> Series:
        return self.matrix.series[pin.series]

    def variant_names(self, patterns: Sequence[str] | None) -> list[str]:
        known = self.matrix.variants
        names: list[str] = []
        for pattern in patterns or [DEFAULT_VARIANT]:
            matches = [name for name in known if fnmatchcase(name, pattern)]
            if not matches:
                raise UsageError(f"Unknown variant '{pattern}'. {suggestion(pattern, known)}")
            names += matches
        return list(dict.fromkeys(names))

    def target(
        self,
        variant: str = DEFAULT_VARIANT,
        pin: str | None = None,
        *,
        minimal: bool = False,
        stock: bool = False,
    ) -> Target:
        """The build of a variant for this machine's platform."""
        pin_name = self.pin_name(pin)
        row = self.matrix.variants[self.variant_names([variant])[0]]
        host = host_platform()
        for candidate in row.platforms:
            if candidate == host:
                return Target(
                    pin_name=pin_name,
                    pin=self.matrix.pins[pin_name],
                    variant_name=variant,
                    variant=row,
                    platform=candidate,
                    minimal=minimal,
                    stock=stock,
                )
        raise UsageError(
            f"Variant '{variant}' builds on {' and '.join(row.platforms)}, "
            f"and this machine is {host}."
        )
