"""Resolve a toolchain's specs against conda-forge."""

import asyncio
from pathlib import Path

import rattler
import rattler.exceptions

from mtpfarm.compile.locks import LockedPackage, LockedPlatform
from mtpfarm.errors import ToolchainError
from mtpfarm.executors.install_conda import channel
from mtpfarm.matrix.fields import Platform

_SUBDIRS: dict[Platform, str] = {
    "linux-x64": "linux-64",
    "linux-arm64": "linux-aarch64",
    "macos-arm64": "osx-arm64",
    "win-x64": "win-64",
}
# The oldest machine that the toolchain must run on, and not the one that happens to lock it.
_HOST = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28", "__osx": "13.3"}
_WINDOWS = {"__win": "10"}
_FAILURES = (
    rattler.exceptions.SolverError,
    rattler.exceptions.GatewayError,
    rattler.exceptions.InvalidMatchSpecError,
)


def solve(specs: tuple[str, ...], platform: Platform, cache: Path) -> LockedPlatform:
    host = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (_WINDOWS if platform == "win-x64" else _HOST).items()
    ]
    try:
        records = asyncio.run(
            rattler.solve(
                [channel()],
                specs,
                gateway=rattler.Gateway(cache_dir=cache / "conda-index"),
                platforms=[rattler.Subdir(_SUBDIRS[platform]), rattler.Subdir("noarch")],
                virtual_packages=host,
            )
        )
    except _FAILURES as error:
        raise ToolchainError(str(error).strip()) from error
    packages = (
        LockedPackage(
            name=record.name.normalized,
            version=str(record.version),
            build=str(record.build),
            file=f"{record.subdir}/{record.file_name}",
            sha256=(record.sha256 or b"").hex(),
        )
        for record in records
    )
    return LockedPlatform(specs=specs, packages=tuple(sorted(packages, key=lambda p: p.name)))
