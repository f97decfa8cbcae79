"""Where the client starts. It is mtpfarm as one program, with a downloader's tasks."""

import os
import sys

from mtpfarm import watchdog


def main() -> None:
    if sys.argv[1:] == [watchdog.FLAG]:
        watchdog.watch()
        return
    from invoke import Collection

    from mtpfarm.cli import benching, installing, parser, proving

    _restore_library_path()
    parser.run(Collection(*installing.TASKS, proving.verify, benching.bench))


def _restore_library_path() -> None:
    """PyInstaller puts the client's own libraries first. No program that we start may get those."""
    if sys.platform == "linux":
        os.environ.pop("LD_LIBRARY_PATH", None)
        if users := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
            os.environ["LD_LIBRARY_PATH"] = users


if __name__ == "__main__":
    main()
