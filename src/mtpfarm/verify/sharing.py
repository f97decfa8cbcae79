"""A report that its owner can post in public: it names no path, user or machine of theirs."""

import getpass
import re
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mtpfarm import locations
from mtpfarm.addresses import HIDDEN, without_secrets
from mtpfarm.errors import UsageError
from mtpfarm.formats.report import Device, Report
from mtpfarm.verify.checks import prerequisites

# With one slash alone it is a request, such as /completion.
_PATH = re.compile(r"""(?<![\w/])(?:~?/[^\s/'"]+/|[A-Za-z]:[\\/]|\\\\)[^\s'"(),;|]*""")


def without_private_details(report: Report) -> Report:
    """Every other field is a number, or comes from mtpfarm or from the archive."""
    public = _censor()
    checks = tuple(
        each.model_copy(update={"detail": public(each.detail)}) for each in report.checks
    )
    device = report.device and Device(
        name=public(report.device.name), driver=public(report.device.driver)
    )
    return report.model_copy(update={"checks": checks, "device": device})


def _censor() -> Callable[[str], str]:
    host = socket.gethostname()
    names, folders = {host, host.partition(".")[0]}, {tempfile.gettempdir()}
    names.add(prerequisites.oldest_image(""))  # the user's own may name a private registry
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.add(getpass.getuser())
    for folder in (Path.home, Path.cwd, locations.cache):
        with suppress(RuntimeError, OSError, UsageError):
            folders.add(str(folder()))
    # These may hold spaces, at which the general pattern would stop.
    known = re.compile(rf"""(?<!\w)(?:{_any_of(folders)})(?!\w)[^\s'"(),;|]*""")
    own = re.compile(rf"(?<![^\W_])(?:{_any_of(names)})(?![^\W_])")

    def public(text: str) -> str:
        text = without_secrets(text)
        for pattern in (known, _PATH, own):
            text = pattern.sub(HIDDEN, text)
        return text

    return public


def _any_of(words: set[str]) -> str:
    longest_first = sorted((word for word in words if len(word) > 1), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"
