"""Jobs around a release: plan it, put it together, and install from it."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mtpfarm.archive.report import Status
from mtpfarm.compile import plan
from mtpfarm.errors import ServerStartError, UsageError
from mtpfarm.events import Reporter
from mtpfarm.matrix.project import Project, Target, release_tag
from mtpfarm.pipeline.farm import Farm
from mtpfarm.release import choice, contents, host, installer, keys, schedule, selection
from mtpfarm.stores.base import Source


def pin_of_tag(project: Project, tag: str) -> str:
    pins = {release_tag(pin): name for name, pin in project.matrix.pins.items()}
    if tag not in pins:
        raise UsageError(f"No pin of the matrix has the tag '{tag}'. It has: {', '.join(pins)}.")
    return pins[tag]


def jobs(project: Project, pin: str | None, gpu_runners: Collection[str]) -> schedule.Schedule:
    def missing_lock(target: Target) -> str | None:
        try:
            plan.toolchains_of(project, target)
        except UsageError as error:
            return str(error)
        return None

    return schedule.schedule(project, pin, gpu_runners, missing_lock)


@contextmanager
def assembled(
    farm: Farm,
    dist: Path,
    pin: str | None,
    variants: Sequence[str] | None,
    key: keys.SecretKey | None,
) -> Iterator[contents.Contents]:
    matrix = farm.project.matrix
    chosen = selection.select(farm.project, dist, pin, variants, farm.reporter)
    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as scratch:
        yield contents.assemble(
            chosen, Path(scratch), upstream=matrix.upstream, default_pin=matrix.default_pin, key=key
        )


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
    return current / ("llama-server.exe" if chosen.archive.windows else "llama-server")


def _try_out(folder: Path, reporter: Reporter) -> None:
    from mtpfarm.verify import device, unpacked  # slow to import
    from mtpfarm.verify.canary import models
    from mtpfarm.verify.routes import catalogue
    from mtpfarm.verify.routes.route import Subject

    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as name:
        new = unpacked.unpack(folder, Path(name))
        check = catalogue.ROUTES[0].check(Subject(new.program, models.Aviary(Path(name))), {})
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
