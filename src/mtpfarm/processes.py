"""Child processes that end with the block that started them, and their children too."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mtpfarm.events import Halt

Argv = Sequence[str | Path]
_ANSWER_SECONDS = 20


@contextmanager
def running(
    argv: Argv,
    *,
    output: IO[bytes] | int,
    errors: IO[bytes] | int = subprocess.STDOUT,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=errors,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            _stop(process)


if sys.platform == "win32":

    def _stop(process: subprocess.Popen[bytes]) -> None:
        import psutil  # slow to import

        family = []
        if process.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        # Until they are gone, their files cannot be removed.
        psutil.wait_procs(family, timeout=5)
        process.wait()

else:

    def _stop(process: subprocess.Popen[bytes]) -> None:
        # SIGTERM first: ninja starts each compiler in a group of its own, and passes that one on.
        for signum in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signum)
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=5)


def stream(
    argv: Argv,
    on_line: Callable[[str], None],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    halt: Halt | None = None,
) -> int:
    """Run a program, hand over each line that it prints, and return its exit status."""
    with (
        running(argv, output=subprocess.PIPE, cwd=cwd, env=env) as process,
        (halt or Halt()).by(lambda: _stop(process)),
    ):
        assert process.stdout is not None
        for line in process.stdout:
            on_line(line.decode(errors="replace").rstrip("\r\n"))
        return process.wait()


def capture(
    argv: Argv,
    *,
    timeout: float | None = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    with running(argv, output=subprocess.PIPE, errors=subprocess.PIPE, cwd=cwd, env=env) as process:
        stdout, stderr = process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def answer(program: str, *arguments: str) -> str:
    """What a tool of this machine prints. Nothing, if it is missing or hangs."""
    if not (path := shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")):
        return ""
    try:
        return capture([path, *arguments], timeout=_ANSWER_SECONDS).stdout.decode()
    except subprocess.TimeoutExpired:
        return ""
