"""Make a new install the current one. The one before it is kept, and older ones go."""

import secrets
from contextlib import suppress
from pathlib import Path

from mtpfarm.archive.manifest import MANIFEST, Manifest
from mtpfarm.errors import ArchiveError, StorageError, UsageError

CURRENT = "current"
_MARK = "mtpfarm-"


def require_ours(prefix: Path, *, links: bool) -> None:
    current = prefix / CURRENT
    if links and current.exists() and not current.is_symlink():
        raise UsageError(f"{current} is not mtpfarm's link. Move it, or give another --prefix.")
    if not links and current.exists() and not (current / MANIFEST).is_file():
        raise UsageError(f"{current} is not mtpfarm's folder. Move it, or give another --prefix.")


def by_link(new: Path, prefix: Path, tag: str, scratch: Path) -> None:
    current, version = prefix / CURRENT, _unused(prefix, tag)
    new.rename(version)
    previous = current.resolve()  # a server may still be running from it
    (scratch / CURRENT).symlink_to(version.relative_to(prefix))
    (scratch / CURRENT).replace(current)
    _remove_others(prefix, version, previous)


def by_rename(new: Path, prefix: Path) -> None:
    """For Windows, where a link needs a privilege, and no rename replaces a folder."""
    current, previous = prefix / CURRENT, _unused(prefix, "previous")
    try:
        if current.exists():
            current.rename(previous)
        new.rename(current)
    except PermissionError as error:
        raise StorageError(
            f"{current} is in use, so nothing changed. Stop its server, and install again."
        ) from error
    finally:
        if previous.exists() and not current.exists():
            previous.rename(current)
    if previous.exists():
        own = {Path(name).parts[0] for name in _listed(previous)}
        for path in previous.iterdir():  # people keep models and scripts beside the server
            if path.name not in own and not (current / path.name).exists():
                with suppress(OSError):
                    path.rename(current / path.name)
        _remove_others(prefix, previous)


def _unused(prefix: Path, name: str) -> Path:
    (prefix / "versions").mkdir(exist_ok=True)
    return prefix / "versions" / f"{_MARK}{name}-{secrets.token_hex(3)}"


def _listed(install: Path) -> set[str]:
    try:
        manifest = Manifest.read(install / MANIFEST)
    except ArchiveError:
        return {MANIFEST}
    return {MANIFEST, *manifest.files, *(manifest.companion.files if manifest.companion else ())}


def _remove_others(prefix: Path, *kept: Path) -> None:
    """Only what was installed there. Anything else is the user's."""
    for manifest in prefix.glob(f"versions/{_MARK}*/{MANIFEST}"):
        if (install := manifest.parent).resolve() not in map(Path.resolve, kept):
            listed = _listed(install)
            for path in [*sorted(install.rglob("*"), reverse=True), install]:
                with suppress(OSError):
                    if path.relative_to(install).as_posix() in listed:
                        path.unlink()
                    else:
                        path.rmdir()
