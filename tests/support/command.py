"""Run mtpfarm as a user does."""

import os
import subprocess
import sys
import time
from pathlib import Path

MTPFARM = [sys.executable, "-P", "-m", "mtpfarm"]


def mtpfarm(*arguments, cwd=None, **env):
    result = subprocess.run(
        [*MTPFARM, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def package(project, *flags, **env):
    """The archive of a tiny project, which cannot pass the gate."""
    result = mtpfarm(*flags, "--step", "package", cwd=project.folder, **env)
    assert result.returncode == 0, result.stderr
    [archive] = Path(result.stdout.strip()).glob("llama-*.tar.gz")
    return archive


def start_mtpfarm(*arguments, cwd=None):
    return subprocess.Popen(
        [*MTPFARM, *map(str, arguments)],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
