"""End the sessions of mtpfarm's children if mtpfarm is killed before it can.

This runs as a process of its own. A line `+ID` on stdin names a session, and `-ID` takes it back.
Stdin ends when mtpfarm does, however that happens.
"""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

FLAG = "--watchdog"
"""With it, the client is the watchdog."""
ENVIRONMENT = dict(os.environ)
"""As mtpfarm was started. With it, the client uses the files that it has unpacked already."""


def command() -> list[str]:
    return [sys.executable, *([FLAG] if getattr(sys, "frozen", False) else ["-P", __file__])]


def kill_sessions(sessions: Collection[int]) -> None:
    """Not by process group: `timeout` and ninja put their children in new ones."""
    import psutil  # slow to import

    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) in sessions:
                    os.kill(pid, signal.SIGKILL)


def watch() -> None:
    kill_sessions(())  # it loads psutil now, since a client's files go when it ends
    watched: set[int] = set()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
    kill_sessions(watched)


if __name__ == "__main__":
    watch()
