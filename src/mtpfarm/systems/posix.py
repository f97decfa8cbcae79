"""What Linux and macOS have in common."""

from pathlib import Path

from mtpfarm.errors import UsageError
from mtpfarm.formats import names
from mtpfarm.systems.base import System
from mtpfarm.systems.installs import CURRENT, remove_others, unused_version


class PosixSystem(System):
    archive_suffix = names.TAR
    program_suffix = ""
    library_glob = "lib*"
    has_links = True
    ignores_case = False

    def require_ours(self, prefix: Path) -> None:
        current = prefix / CURRENT
        if current.exists() and not current.is_symlink():
            raise UsageError(f"{current} is not mtpfarm's link. Move it, or give another --prefix.")

    def switch(self, new: Path, prefix: Path, tag: str, scratch: Path) -> None:
        switch_by_link(new, prefix, tag, scratch)


def switch_by_link(new: Path, prefix: Path, tag: str, scratch: Path) -> None:
    current, version = prefix / CURRENT, unused_version(prefix, tag)
    new.rename(version)
    previous = current.resolve()  # a server may still be running from it
    (scratch / CURRENT).symlink_to(version.relative_to(prefix))
    (scratch / CURRENT).replace(current)
    remove_others(prefix, version, previous)
