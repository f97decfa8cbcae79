"""Switch an install on Windows, where a link needs a privilege, and no rename replaces a folder."""

from contextlib import suppress
from pathlib import Path

from mtpfarm.errors import StorageError
from mtpfarm.systems.installs import CURRENT, installed_names, remove_others, unused_version


def switch_by_rename(new: Path, prefix: Path) -> None:
    current, previous = prefix / CURRENT, unused_version(prefix, "previous")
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
        own = {Path(name).parts[0] for name in installed_names(previous)}
        for path in previous.iterdir():  # people keep models and scripts beside the server
            if path.name not in own and not (current / path.name).exists():
                with suppress(OSError):
                    path.rename(current / path.name)
        remove_others(prefix, previous)
