"""What decides which archive suits a machine, as one value."""

import platform
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from mtpfarm import machine, processes
from mtpfarm.matrix.project import host_platform

_GPU_VENDORS = ("0x1002", "0x10de", "0x8086")  # AMD, NVIDIA, Intel
_ASK_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class Host:
    platform: str
    glibc: str | None = None
    macos: str | None = None
    windows: str | None = None
    nvidia_driver: str | None = None
    nvidia_archs: tuple[int, ...] = ()
    amd_archs: tuple[str, ...] = ()
    has_vulkan_gpu: bool = False
    libraries: dict[str, str] = field(default_factory=dict)
    """The name of the real file, which holds its version, by the name that programs ask for."""


def detect() -> Host:
    query = ("--query-gpu=driver_version,compute_cap", "--format=csv,noheader")
    cards = re.findall(r"^([\d.]+), (\d+)\.(\d)", _output("nvidia-smi", *query), re.MULTILINE)
    driver = cards[0][0] if cards else machine.nvidia_driver()
    vendors = machine.ROOT.glob("sys/class/drm/renderD*/device/vendor")
    has_gpu = bool(driver) or any(path.read_text().strip() in _GPU_VENDORS for path in vendors)
    known = re.findall(r"^\s+(\S+) \(\w+,.*\) => (.+)", _output("ldconfig", "-p"), re.MULTILINE)
    of_windows = {name: name for name in machine.system_libraries()}
    libc, version = platform.libc_ver()
    return Host(
        platform=host_platform(),
        glibc=version if libc == "glibc" else None,
        macos=platform.mac_ver()[0] or None,
        windows=platform.win32_ver()[1] or None,
        nvidia_driver=driver,
        nvidia_archs=tuple(int(major + minor) for _, major, minor in cards),
        amd_archs=_amd_archs(),
        has_vulkan_gpu=(has_gpu or bool(of_windows)) and machine.has_vulkan_driver(),
        libraries={name: Path(path).resolve().name for name, path in reversed(known)} | of_windows,
    )


def _amd_archs() -> tuple[str, ...]:
    """The driver gives gfx90a as 90010, and a CPU as 0."""
    nodes = sorted(machine.ROOT.glob("sys/class/kfd/kfd/topology/nodes/*/properties"))
    found = (re.search(r"gfx_target_version ([1-9]\d*)", machine.text(node)) for node in nodes)
    numbers = (int(each[1]) for each in found if each)
    return tuple(f"gfx{n // 10000}{n // 100 % 100:x}{n % 100:x}" for n in numbers)


def _output(program: str, *arguments: str) -> str:
    if not (path := shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")):
        return ""
    try:
        return processes.capture([path, *arguments], timeout=_ASK_SECONDS).stdout.decode()
    except subprocess.TimeoutExpired:
        return ""
