"""The archive of a release that suits a machine best, and why."""

import re
from dataclasses import dataclass

from mtpfarm.archive.manifest import Gpu
from mtpfarm.errors import UsageError
from mtpfarm.matrix.yaml_file import suggestion
from mtpfarm.release import pages
from mtpfarm.release.host import Host
from mtpfarm.release.index import Archive, Release

_FASTEST_FIRST = ("metal", "cuda", "hip", "vulkan")


@dataclass(frozen=True)
class Choice:
    archive: Archive
    with_companion: bool
    reasons: list[str]


def choose(release: Release, host: Host, variant: str | None) -> Choice:
    candidates = sorted((a for a in release.archives if a.platform == host.platform), key=_rank)
    if not candidates:
        raise UsageError(f"{release.tag} has no archive for {host.platform}.")
    if variant is not None:
        variants = {archive.variant: archive for archive in candidates}
        if (archive := variants.get(variant)) is None:
            known = suggestion(variant, variants)
            raise UsageError(f"{release.tag} has no '{variant}' for {host.platform}. {known}")
        obstacle = _obstacle(archive, host)
        reason = f"{variant}: it was asked for" + (f", although {obstacle}" if obstacle else "")
        return _with_runtime(archive, host, [reason])
    reasons = []
    for archive in candidates:
        if obstacle := _obstacle(archive, host):
            reasons.append(f"not {archive.variant}: {obstacle}")
        else:
            reasons.append(f"{archive.variant}: {_match(archive, host)}")
            return _with_runtime(archive, host, reasons)
    raise UsageError(
        f"No archive of {release.tag} suits this machine. --variant takes one all the same."
        + "".join(f"\n  {reason}" for reason in reasons)
    )


def _numbers(version: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version or "")))


def _rank(archive: Archive) -> tuple[int, list[int]]:
    """By kind of GPU, and then the newest runtime."""
    gpu = archive.gpu
    if gpu is None or gpu.api not in _FASTEST_FIRST:
        return len(_FASTEST_FIRST) + bool(gpu), []
    return _FASTEST_FIRST.index(gpu.api), [-part for part in _numbers(gpu.runtime_version)]


def _obstacle(archive: Archive, host: Host) -> str | None:
    for name, due, own in (
        ("glibc", archive.glibc, host.glibc),
        ("macOS", archive.macos, host.macos),
        ("Windows", archive.windows, host.windows),
    ):
        if due and _numbers(own) < _numbers(due):
            return f"it needs {name} {due}, and this machine has {own or 'none'}"
    if archive.gpu and (obstacle := _gpu_obstacle(archive.gpu, host)):
        return obstacle
    if missing := [name for name in archive.host_libraries if name not in host.libraries]:
        return f"this machine lacks {', '.join(missing)}"
    return None


def _gpu_obstacle(gpu: Gpu, host: Host) -> str | None:
    if gpu.api == "cuda":
        if host.nvidia_driver is None:
            return "there is no NVIDIA driver"
        if _numbers(host.nvidia_driver) < _numbers(gpu.least_driver):
            return f"it needs driver {gpu.least_driver}, and this machine has {host.nvidia_driver}"
        if host.nvidia_archs and not any(_has_code_for(gpu, card) for card in host.nvidia_archs):
            return f"it has no code for compute capability {_cards(host)}"
    if gpu.api == "hip" and not set(gpu.archs) & set(host.amd_archs):
        if not host.amd_archs:
            return "there is no AMD GPU with ROCm's driver"
        return f"it has no code for {', '.join(host.amd_archs)}"
    if gpu.api == "vulkan" and not host.has_vulkan_gpu:
        return "there is no GPU with a Vulkan driver"
    return None


def _has_code_for(gpu: Gpu, card: int) -> bool:
    """Native code runs on later cards of its generation, PTX on all later ones, 120a on one."""
    native = (
        int(arch[:-1]) == card
        if arch.endswith("a")
        else 0 <= card - int(arch.rstrip("f")) <= card % 10
        for arch in gpu.archs
    )
    return any(native) or any(arch.isdigit() and int(arch) <= card for arch in gpu.ptx)


def _cards(host: Host) -> str:
    return ", ".join(pages.capability(str(card)) for card in dict.fromkeys(host.nvidia_archs))


def _match(archive: Archive, host: Host) -> str:
    cards = _cards(host) or "unknown"
    found = {
        "cuda": f"NVIDIA driver {host.nvidia_driver}, compute capability {cards}",
        "hip": f"{', '.join(host.amd_archs)} and ROCm's libraries",
        "vulkan": "a GPU with a Vulkan driver",
    }.get(archive.gpu.api if archive.gpu else "")
    return f"this is {host.platform}" + (f", with {found}" if found else "")


def _with_runtime(archive: Archive, host: Host, reasons: list[str]) -> Choice:
    if archive.companion is None or archive.gpu is None:
        return Choice(archive, False, reasons)
    runtime = f"{archive.gpu.runtime} {archive.gpu.runtime_version}"
    if archive.windows:  # where a library's name tells no version
        return Choice(archive, True, [*reasons, f"with the runtime archive, {runtime}"])
    versions = (
        host.libraries.get(name, "").partition(".so")[2] for name in archive.companion_libraries
    )
    if all(_numbers(version) >= _numbers(archive.gpu.runtime_version) for version in versions):
        return Choice(archive, False, [*reasons, f"no runtime archive: this machine has {runtime}"])
    return Choice(
        archive, True, [*reasons, f"with the runtime archive: this machine lacks {runtime}"]
    )
