"""Install a release. Nothing that this imports builds or publishes."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mtpfarm import systems
from mtpfarm.client import choice, host, installer
from mtpfarm.errors import ServerStartError
from mtpfarm.events import Reporter
from mtpfarm.formats import keys
from mtpfarm.formats.report import Status
from mtpfarm.stores.base import Source


def install(
    source: Source,
    trusted: Sequence[keys.PublicKey],
    prefix: Path,
    reporter: Reporter,
    *,
    tag: str | None,
    variant: str | None,
) -> Path:
    """Returns the server's path, which stays the same from one install to the next."""
    release = installer.find_release(source, trusted, tag, reporter)
    chosen = choice.choose(release, host.detect(), variant)
    for line in (f"release {release.tag}", *chosen.reasons):
        reporter.note(line)
    try_out = partial(_try_out, reporter=reporter)
    current = installer.install(source, release, chosen, prefix, try_out, reporter)
    return current / f"llama-server{systems.of(chosen.archive.platform).program_suffix}"


def _try_out(folder: Path, reporter: Reporter) -> None:
    from mtpfarm.verify.canary import models  # slow to import
    from mtpfarm.verify.checks import device
    from mtpfarm.verify.routes import basic
    from mtpfarm.verify.routes.route import Route, Subject
    from mtpfarm.verify.under_test import unpacked

    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as name:
        new = unpacked.unpack(folder, Path(name))
        subject = Subject(new.program, models.CanaryFolder(Path(name)))
        check = Route("install", "cold", basic.SCRIPTS["cold"]).check(subject, {})
    if check.status is not Status.PASSED:
        raise ServerStartError(
            f"The new server does not work here, so nothing changed: {check.detail}"
        )
    if new.manifest and new.manifest.gpu:
        listed, found = device.find(new)
        if found is None or found.is_software:
            reporter.note(f"warning: it has no GPU to run on: {listed.detail}")
        else:
            reporter.note(f"device {listed.detail}")
