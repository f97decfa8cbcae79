"""What the matrix offers, and what of it this machine can build."""

from dataclasses import asdict, dataclass

from mtpfarm.compile import plan
from mtpfarm.errors import UsageError
from mtpfarm.matrix.project import Project, host_platform, release_tag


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
    variants = [
        VariantRow(
            name,
            {key: row.checked for key, row in variant.platforms.items()},
            _obstacle(project, name),
        )
        for name, variant in matrix.variants.items()
    ]
    return Overview(host_platform(), pins, variants)


def _obstacle(project: Project, variant: str) -> str | None:
    try:
        plan.toolchains_of(project, project.target(variant))
    except UsageError as error:
        return str(error)
    return None
