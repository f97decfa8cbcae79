"""Run a task from a fresh clone: `python3 farm.py TASK`. The first call sets up `.venv`."""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOCK = ROOT / "requirements.lock"


def set_up() -> None:
    inputs = LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    stamp, wanted = VENV / "installed", hashlib.sha256(inputs).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"setting up {VENV}", file=sys.stderr)
    install = [str(PYTHON), "-m", "pip", "install", "--quiet"]
    for argv in (
        [sys.executable, "-m", "venv", str(VENV)],
        [*install, "--require-hashes", "--requirement", str(LOCK)],
        [*install, "--no-deps", "--no-build-isolation", "--editable", str(ROOT)],
    ):
        result = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if result.returncode:
            print(f"{result.stdout}\nerror: Cannot set up {VENV}; see above.", file=sys.stderr)
            sys.exit(2)
    stamp.write_text(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11, 4):
        sys.exit("mtpfarm needs Python 3.11.4 or later.")
    try:
        set_up()
    except KeyboardInterrupt:
        sys.exit(130)
    command = [str(PYTHON), "-P", "-m", "mtpfarm", *sys.argv[1:]]
    if os.name == "nt":  # its exec neither waits nor hands back the exit code
        signal.signal(signal.SIGINT, lambda *_: None)  # the task gets Ctrl-C too
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)
