"""Where the installs of a prefix lie."""

import re
import secrets
from pathlib import Path

CURRENT, VERSIONS = "current", "versions"
_MARK = "mtpfarm-"


def unused_version(prefix: Path, name: str) -> Path:
    (prefix / VERSIONS).mkdir(exist_ok=True)
    plain = re.sub(r"[^\w.+-]", "_", name)[:100]
    return prefix / VERSIONS / f"{_MARK}{plain}-{secrets.token_hex(3)}"


def versions(prefix: Path) -> list[Path]:
    """The folders that mtpfarm made there."""
    found = prefix.glob(f"{VERSIONS}/{_MARK}*-{'[0-9a-f]' * 6}")
    return sorted(path for path in found if path.is_dir() and not path.is_symlink())
