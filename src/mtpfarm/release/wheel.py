"""The wheel of the mtpfarm that is running. The same code gives the same bytes."""

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

from mtpfarm import __version__, locations

_ADDED_ON_INSTALL = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")


def make(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if checkout := locations.checkout():
        from hatchling.builders.wheel import WheelBuilder

        builder = WheelBuilder(str(checkout))
        return Path(next(builder.build(directory=str(folder), versions=["standard"])))
    return _repacked(folder / f"mtpfarm-{__version__}-py3-none-any.whl")


def _repacked(wheel: Path) -> Path:
    """An installed mtpfarm has no project to build, but it has every file of its wheel."""
    record = f"mtpfarm-{__version__}.dist-info/RECORD"
    lines = [f"{record},,\n"]
    with zipfile.ZipFile(wheel, "w") as zipped:
        for path in sorted(importlib.metadata.files("mtpfarm") or []):
            if (
                path.hash
                and path.parts[0].startswith("mtpfarm")
                and path.name not in _ADDED_ON_INSTALL
            ):
                content = path.read_binary()
                digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
                lines.append(f"{path},sha256={digest.decode()},{len(content)}\n")
                zipped.writestr(zipfile.ZipInfo(str(path)), content, zipfile.ZIP_DEFLATED)
        zipped.writestr(zipfile.ZipInfo(record), "".join(lines))
    return wheel
