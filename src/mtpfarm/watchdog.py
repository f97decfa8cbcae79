"""End the sessions of mtpfarm's children if mtpfarm is killed before it can.

This runs as a script of its own. A line `+ID` on stdin names a session, and `-ID` takes it back.
Stdin ends when mtpfarm does, however that happens.
"""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

if sys.platform != "win32":

    def kill_sessions(sessions: Collection[int]) -> None:
        """Not by process group: `timeout` and ninja put their children in new ones."""
        import psutil  # slow to import

        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) in sessions:
                    os.kill(pid, signal.SIGKILL)

    if __name__ == "__main__":
        watched: set[int] = set()
        for line in sys.stdin:
            (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
        if watched:
            kill_sessions(watched)
