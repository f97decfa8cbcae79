"""A toolchain of the matrix on one platform: what to install, and how its commands run."""

import json
import posixpath
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mtpfarm import files, processes
from mtpfarm.compile import locks
from mtpfarm.executors.base import Command, Environment
from mtpfarm.matrix.fields import Platform
from mtpfarm.matrix.project import Project
from mtpfarm.matrix.toolchain import Toolchain

_TRIPLETS: dict[Platform, str] = {
    "linux-x64": "x86_64-conda-linux-gnu",
    "linux-arm64": "aarch64-conda-linux-gnu",
    "macos-arm64": "arm64-apple-darwin20.0.0",
    "win-x64": "x86_64-w64-mingw32",
}
_PACKAGE_LICENCES = "toolchain/share/package-licences"


def helper(name: str) -> str:
    """A file that ships beside this module."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class LockedToolchain:
    name: str
    row: Toolchain
    platform: Platform
    packages: tuple[locks.LockedPackage, ...] = ()
    beside: tuple[locks.LockedPackage, ...] = ()
    target: tuple[locks.LockedPackage, ...] = ()
    """A cross compiler's libraries."""

    @classmethod
    def of(cls, project: Project, name: str, platform: Platform) -> "LockedToolchain":
        row = locks.row_for(project, name, platform)
        if row.kind != "conda":
            return cls(name, row, platform)
        beside = locks.locked_packages(project, row.beside, platform) if row.beside else ()
        target: tuple[locks.LockedPackage, ...] = ()
        if row.cross and row.cross.libraries:
            target = locks.locked_packages(project, row.cross.libraries, row.cross.platform)
        own = locks.locked_packages(project, name, platform)
        return cls(name, row, platform, own, beside, target)

    @cached_property
    def environment(self) -> Environment:
        if self.row.kind == "conda":
            parts = (self.packages, self.beside, self.target)
            locked = locks.environment(self.name, self.platform, *parts)
            return replace(locked, work_gib=self.row.work_gib)
        packages = self.row.packages_on(self.platform)
        origin = self.row.image or self._versions_on_this_machine()
        return Environment(
            name=self.name,
            platform=self.platform,
            packages=json.dumps(packages),
            digest=files.digest([self.platform, origin, packages]),
            kind=self.row.kind,
            image=self.row.image,
            work_gib=self.row.work_gib,
            variables=tuple(sorted(set(re.findall(r'"\$(\w+)/', self.row.model_dump_json())))),
        )

    def _versions_on_this_machine(self) -> list[str]:
        """No lock holds a host's tools, so what they say of themselves stands for one."""
        probes = [probe.argv for probe in self.probes if shutil.which(probe.argv[0])]
        results = map(processes.capture, probes)
        return [(each.stdout + each.stderr).decode(errors="replace") for each in results]

    def command(self, *argv: str) -> Command:
        env = {name: self._filled(value) for name, value in self.row.env.items()}
        return Command(tuple(map(self._filled, argv)), env=env)

    def _filled(self, text: str) -> str:
        platform = self.row.cross.platform if self.row.cross else self.platform
        return text.replace("{triplet}", _TRIPLETS[platform])

    @property
    def probes(self) -> tuple[Command, ...]:
        return tuple(self.command(*argv) for argv in self.row.probes)

    @property
    def cmake_file(self) -> str:
        if self.row.kind != "conda":
            return helper("msvc.cmake" if self.platform == "win-x64" else "system.cmake")
        if self.row.cross:
            return helper("conda-mingw.cmake") + helper("precompile.cmake")
        has_nvcc = any(package.name == "cuda-nvcc" for package in self.packages)
        return helper("conda-gcc.cmake") + helper(
            "conda-cuda.cmake" if has_nvcc else "precompile.cmake"
        )

    @property
    def sysroot(self) -> str:
        return self._filled("toolchain/{triplet}/sysroot")


def library_paths(libraries: Sequence[str]) -> dict[str, str]:
    """Where a workspace has each library, by its name."""
    return {
        posixpath.basename(path): _within("toolchain" if "/" in path else "toolchain/lib", path)
        for path in libraries
    }


def _within(folder: str, path: str) -> str:
    return path if path.startswith("$") else posixpath.join(folder, path)


def licence_paths(licences: dict[str, str]) -> dict[str, str]:
    """Where a workspace has each licence, by its path in an archive."""
    return {f"licenses/{name}": _within(_PACKAGE_LICENCES, path) for name, path in licences.items()}
