"""The installs in a prefix. The one before the current is kept, and older ones go."""

import secrets
from contextlib import suppress
from pathlib import Path

from mtpfarm.errors import ArchiveError
from mtpfarm.formats.manifest import MANIFEST, Manifest

CURRENT = "current"
_MARK = "mtpfarm-"


def unused_version(prefix: Path, name: str) -> Path:
    (prefix / "versions").mkdir(exist_ok=True)
    return prefix / "versions" / f"{_MARK}{name}-{secrets.token_hex(3)}"


def installed_names(install: Path) -> set[str]:
    try:
        manifest = Manifest.read(install / MANIFEST)
    except ArchiveError:
        return {MANIFEST}
    return {MANIFEST, *manifest.files, *(manifest.companion.files if manifest.companion else ())}


def remove_others(prefix: Path, *kept: Path) -> None:
    """Only what was installed there. Anything else is the user's."""
    for manifest in prefix.glob(f"versions/{_MARK}*/{MANIFEST}"):
        if (install := manifest.parent).resolve() not in map(Path.resolve, kept):
            listed = installed_names(install)
            for path in [*sorted(install.rglob("*"), reverse=True), install]:
                with suppress(OSError):
                    if path.relative_to(install).as_posix() in listed:
                        path.unlink()
                    else:
                        path.rmdir()
