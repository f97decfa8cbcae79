"""Jobs around a release: plan it, and put it together."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mtpfarm.compile.toolchains import locked
from mtpfarm.errors import UsageError
from mtpfarm.formats import keys
from mtpfarm.matrix.project import Project, Target, release_tag
from mtpfarm.pipeline.farm import Farm
from mtpfarm.release import contents, selection
from mtpfarm.release.jobs import Schedule, schedule


def pin_of_tag(project: Project, tag: str) -> str:
    pins = {release_tag(pin): name for name, pin in project.matrix.pins.items()}
    if tag not in pins:
        raise UsageError(f"No pin of the matrix has the tag '{tag}'. It has: {', '.join(pins)}.")
    return pins[tag]


def jobs(project: Project, pin: str | None, gpu_runners: Collection[str]) -> Schedule:
    def missing_lock(target: Target) -> str | None:
        try:
            locked.toolchains_of(project, target)
        except UsageError as error:
            return str(error)
        return None

    return schedule(project, pin, gpu_runners, missing_lock)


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
