"""Where mtpfarm's own files are, in a checkout and in a wheel."""

import os
from pathlib import Path

import platformdirs

from mtpfarm.errors import UsageError

PACKAGE = Path(__file__).parent


def checkout() -> Path | None:
    return None if (PACKAGE / "defaults").is_dir() else PACKAGE.parents[1]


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
    chosen = os.environ.get("MTPFARM_CACHE") or platformdirs.user_cache_dir("mtpfarm")
    return Path(chosen).expanduser().resolve()


def installs() -> Path:
    return platformdirs.user_data_path("mtpfarm")


def typed(path: str) -> Path:
    """A shell leaves the ~ of `--flag=~/folder` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, since pathlib's raises for an unknown user
