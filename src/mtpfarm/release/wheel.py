"""The wheel of the mtpfarm that is running. The same code gives the same bytes."""

import base64
import hashlib
import importlib.metadata
import tempfile
import zipfile
from pathlib import Path

from mtpfarm import __version__, files, locations
from mtpfarm.addresses import without_passwords

_MATRIX = "mtpfarm/defaults/matrix.yaml"
_ADDED_ON_INSTALL = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")


def make(folder: Path) -> Path:
    """The matrix in it has no password, whatever the checkout's has."""
    info, wheel = f"mtpfarm-{__version__}.dist-info", f"mtpfarm-{__version__}-py3-none-any.whl"
    checkout = locations.checkout()
    contents = _built(checkout) if checkout else _installed()
    text = contents[_MATRIX].decode(errors="surrogateescape")
    contents[_MATRIX] = without_passwords(text).encode(errors="surrogateescape")
    contents.pop(f"{info}/RECORD", None)
    record = [f"{info}/RECORD,,\n", *(_record_of(*each) for each in sorted(contents.items()))]
    with files.replacing(folder / wheel) as partial, zipfile.ZipFile(partial, "w") as zipped:
        for name, content in [
            *sorted(contents.items()),
            (f"{info}/RECORD", "".join(record).encode()),
        ]:
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            zipped.writestr(member, content, zipfile.ZIP_DEFLATED)
    return folder / wheel


def _built(checkout: Path) -> dict[str, bytes]:
    from hatchling.builders.wheel import WheelBuilder

    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as folder:
        built = WheelBuilder(str(checkout)).build(directory=folder, versions=["standard"])
        with zipfile.ZipFile(next(built)) as zipped:
            return {name: zipped.read(name) for name in zipped.namelist()}


def _installed() -> dict[str, bytes]:
    """An installed mtpfarm has no project to build, but it has every file of its wheel."""
    return {
        str(path): path.read_binary()
        for path in importlib.metadata.files("mtpfarm") or []
        if path.hash and path.parts[0].startswith("mtpfarm") and path.name not in _ADDED_ON_INSTALL
    }


def _record_of(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"
