"""What this machine has: its processor, its GPUs and their drivers."""

import math
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path("/")


def text(path: str | Path) -> str:
    try:
        return (ROOT / path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def processor() -> str:
    named = re.search(r"^model name\s*: (.+)", text("proc/cpuinfo"), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()


def cores() -> int:
    """Those that this process may use. A container may have a quota."""
    count = os.cpu_count() or 1
    if sys.platform == "linux":
        count = len(os.sched_getaffinity(0))
    if quota := re.match(r"(\d+) (\d+)", text("sys/fs/cgroup/cpu.max")):
        return min(count, math.ceil(int(quota[1]) / int(quota[2])))
    return count


def memory() -> int:
    """In bytes. A container may have a limit."""
    import psutil  # slow to import

    total = psutil.virtual_memory().total
    limit = text("sys/fs/cgroup/memory.max").strip()
    return min(total, int(limit)) if limit.isdigit() else total


def system() -> str:
    return f"{platform.system()} {platform.mac_ver()[0] or platform.release()}"


def system_libraries() -> set[str]:
    """Those of Windows' own folder, where its drivers put theirs. Elsewhere there are none."""
    folder = os.environ.get("SYSTEMROOT") if sys.platform == "win32" else None
    return (
        {path.name.lower() for path in Path(folder, "System32").glob("*.dll")} if folder else set()
    )


def nvidia_driver() -> str | None:
    said = text("proc/driver/nvidia/version")
    if sys.platform == "win32" and (program := shutil.which("nvidia-smi")):
        argv = [program, "--query-gpu=driver_version", "--format=csv,noheader"]
        said = " " + subprocess.run(argv, capture_output=True, text=True).stdout
    found = re.search(r"\s(\d{3,}\.\d+(?:\.\d+)?)\s", said)
    return found[1] if found else None


def amd_driver() -> str | None:
    """None where ROCm's device is absent. The driver in the kernel's own tree has no version."""
    if not (ROOT / "dev/kfd").exists():
        return None
    return text("sys/module/amdgpu/version").strip() or f"of {system()}"


def has_vulkan_driver() -> bool:
    if "vulkan-1.dll" in system_libraries():  # it comes with a GPU's driver
        return True
    folders = ("usr/share/vulkan/icd.d", "usr/local/share/vulkan/icd.d", "etc/vulkan/icd.d")
    return any(any((ROOT / folder).glob("*.json")) for folder in folders)
