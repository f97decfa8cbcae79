"""What this machine has: its processor, cores and memory."""

import math
import os
import platform
import re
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


def may_have_docker() -> bool:
    """False only where the SDK, which is slow to import, would have no place to look."""
    places = (Path("/var/run/docker.sock"), Path(os.path.expanduser("~/.docker")))  # noqa: PTH111
    is_named = any(name.startswith("DOCKER_") for name in os.environ)
    return sys.platform == "win32" or is_named or any(map(os.path.lexists, places))
