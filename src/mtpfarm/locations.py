"""Where mtpfarm's own files are, in a checkout and in a wheel."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs

from mtpfarm.errors import UsageError

PACKAGE = Path(__file__).parent


def packed_program() -> Path | None:
    """The client, if that is what is running."""
    return Path(sys.executable) if getattr(sys, "frozen", False) else None


def checkout() -> Path | None:
    return None if packed_program() or (PACKAGE / "defaults").is_dir() else PACKAGE.parents[1]


def defaults() -> Path:
    """The folder with the default matrix, locks, patches and templates."""
    return checkout() or PACKAGE / "defaults"


def require_own(path: Path) -> None:
    """Keep a task from rewriting the installed package."""
    if path.is_relative_to(PACKAGE):
        raise UsageError(
            f"This would change mtpfarm's built-in files. Copy what is in {defaults()} "
            "to the current folder first."
        )


def cache() -> Path:
    if chosen := os.environ.get("MTPFARM_CACHE"):
        return _in_a_home(lambda: chosen, "Give MTPFARM_CACHE as a whole path").resolve()
    return _in_a_home(lambda: platformdirs.user_cache_dir("mtpfarm"), "Set MTPFARM_CACHE").resolve()


def installs() -> Path:
    return _in_a_home(lambda: platformdirs.user_data_dir("mtpfarm"), "Give --prefix")


def _in_a_home(folder: Callable[[], str], advice: str) -> Path:
    try:
        return Path(folder()).expanduser()
    except RuntimeError as error:
        raise UsageError(f"This user has no home folder. {advice}, or set HOME.") from error


def typed(path: str) -> Path:
    """A shell leaves the ~ of `--flag=~/folder` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, since pathlib's raises for an unknown user
