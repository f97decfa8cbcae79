"""What the matrix offers, and what of it this machine can build and test."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache

from mtpfarm.compile import describe
from mtpfarm.errors import EngineError, UsageError
from mtpfarm.events import Silent
from mtpfarm.executors.base import Executor
from mtpfarm.matrix.project import Project, Target, host_platform, release_tag
from mtpfarm.pipeline.farm import Farm
from mtpfarm.verify import means


@dataclass(frozen=True)
class PinRow:
    name: str
    commit: str
    tag: str
    default: bool
    checked: bool


@dataclass(frozen=True)
class VariantRow:
    name: str
    platforms: dict[str, bool]
    """Whether the project has built each."""
    obstacle: str | None
    """Why this machine cannot build it."""
    missing_for_tests: list[str]
    """What the gate lacks here to run every check."""

    @property
    def summary(self) -> str:
        if self.obstacle:
            return f"cannot be built: {self.obstacle}"
        if self.missing_for_tests:
            return f"can be built; to be fully tested it needs {'; '.join(self.missing_for_tests)}"
        return "can be built and tested"


@dataclass(frozen=True)
class Overview:
    host: str
    pins: list[PinRow]
    variants: list[VariantRow]

    def as_json(self) -> dict[str, object]:
        return {"schema": 1, **asdict(self)}


def overview(project: Project) -> Overview:
    matrix = project.matrix
    pins = [
        PinRow(name, pin.commit, release_tag(pin), name == matrix.default_pin, pin.checked)
        for name, pin in matrix.pins.items()
    ]
    farm = Farm(project, Silent())
    executors = [farm.runner("native").executor]
    with suppress(EngineError):
        executors.append(farm.runner("docker").executor)
    missing_image = cache(means.missing_image)
    variants = []
    for name, variant in matrix.variants.items():
        platforms = {str(key): row.checked for key, row in variant.platforms.items()}
        try:
            target = project.target(name)
            obstacle = _obstacle(farm, target, executors)
        except UsageError as error:
            variants.append(VariantRow(name, platforms, str(error), []))
            continue
        missing = missing_for_part_1(target, missing_image)
        if target.gpu and (gpu := means.missing_gpu(target.gpu.api)):
            missing.append(gpu)
        variants.append(VariantRow(name, platforms, obstacle, missing))
    return Overview(host_platform(), pins, variants)


def missing_for_part_1(
    target: Target, missing_image: Callable[[str], str | None] = means.missing_image
) -> list[str]:
    limits = describe.limits(target)
    missing = (
        limits.windows and means.missing_wine(),
        limits.glibc and means.missing_emulator(),
        limits.oldest_image and missing_image(limits.oldest_image),
    )
    return [what for what in missing if what]


def _obstacle(farm: Farm, target: Target, executors: list[Executor]) -> str | None:
    obstacles = [farm.obstacle(target, executor) for executor in executors]
    return obstacles[0] if all(obstacles) else gate_obstacle(target)


def gate_obstacle(target: Target) -> str | None:
    """Why its archive could not pass the gate here."""
    missing = means.missing_wine() if target.is_for_windows else None
    return missing and f"its gate needs {missing}"
