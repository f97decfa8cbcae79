"""Released names whose shape changed, and which no row of a table can carry over."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mtpfarm import files, systems
from mtpfarm.backends.base import Driver
from mtpfarm.client import folders, host
from mtpfarm.client.prefix import Prefix
from mtpfarm.errors import UsageError
from mtpfarm.events import Silent
from mtpfarm.formats.receipt import Install

if TYPE_CHECKING:
    import gguf


@dataclass(frozen=True, kw_only=True)
class Host:
    """It has a field for each system and GPU, and serves where `client.host.Host` does."""

    platform: str
    glibc: str | None = None
    macos: str | None = None
    windows: str | None = None
    nvidia_driver: str | None = None
    nvidia_archs: tuple[int, ...] = ()
    amd_archs: tuple[str, ...] = ()
    has_vulkan_gpu: bool = False
    libraries: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> str | None:
        return getattr(self, systems.of(self.platform).limit, None)

    @property
    def drivers(self) -> dict[str, Driver]:
        drivers = {
            "cuda": (
                self.nvidia_driver,
                Driver(self.nvidia_driver, tuple(map(str, self.nvidia_archs))),
            ),
            "hip": (self.amd_archs, Driver(archs=self.amd_archs)),
            "vulkan": (self.has_vulkan_gpu, Driver()),
        }
        return {api: driver for api, (is_there, driver) in drivers.items() if is_there}


def detect() -> Host:
    found = host.detect()
    version = {systems.here().limit: found.version}
    nvidia, amd = (found.drivers.get(api, Driver()) for api in ("cuda", "hip"))
    return Host(
        platform=found.platform,
        glibc=version.get("glibc"),
        macos=version.get("macos"),
        windows=version.get("windows"),
        nvidia_driver=nvidia.version,
        nvidia_archs=tuple(map(int, nvidia.archs)),
        amd_archs=amd.archs,
        has_vulkan_gpu="vulkan" in found.drivers,
        libraries=dict(found.libraries),
    )


def require_ours(prefix: Path, *, links: bool) -> None:
    next(each for each in systems.SYSTEMS if each.has_links == links).require_ours(prefix)


def by_link(new: Path, prefix: Path, tag: str, scratch: Path) -> None:
    _adopt(new, Prefix(prefix, systems.of("linux")), tag, scratch)


def by_rename(new: Path, prefix: Path) -> None:
    _adopt(new, Prefix(prefix, systems.of("win")), "", prefix)


def _adopt(new: Path, prefix: Prefix, tag: str, scratch: Path) -> None:
    install = Install(manifest=folders.identity(new) or "", tag=tag, variant="")
    prefix.adopt(new, install, {}, scratch, Silent())


def code_digest(*paths: Path) -> str:
    modules = (sorted(path.rglob("*.py")) if path.is_dir() else [path] for path in paths)
    return files.digest([[files.sha256_of(module) for module in group] for group in modules])


def metadata_of(model: Path) -> Mapping[str, "gguf.ReaderField"]:
    import gguf  # slow to import

    try:
        return gguf.GGUFReader(model).fields
    except (OSError, ValueError, IndexError) as error:
        raise UsageError(f"{model} is not a readable GGUF file: {error}") from error


def has_mtp_layers(metadata: Mapping[str, "gguf.ReaderField"]) -> bool:
    return any(f.contents() for key, f in metadata.items() if key.endswith(".nextn_predict_layers"))
