"""The jobs of a release, and their runners. The release workflow runs exactly these."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field

from mtpfarm import systems
from mtpfarm.errors import UsageError
from mtpfarm.formats.report import Level
from mtpfarm.matrix.fields import Platform
from mtpfarm.matrix.project import Project, Target
from mtpfarm.release.selection import LEVELS, targets_of
from mtpfarm.toolchain_kinds import KINDS


@dataclass(frozen=True, kw_only=True)
class SharedJob:
    """One step that several archives need."""

    id: str
    platform: str
    runner: str
    variant: str
    step: str
    executor: str
    required: bool


@dataclass(frozen=True, kw_only=True)
class ArchiveJob:
    """The rest of one archive's steps, and the gate's host checks."""

    id: str
    platform: str
    runner: str
    variant: str
    archive: str
    executor: str
    required: bool
    oldest_image: str | None
    software_device: bool
    """The device checks can run on this runner too."""
    wine: bool
    images: tuple[str, ...] = ()
    """Those that its toolchains are built on, for the runner to pull."""


@dataclass(frozen=True, kw_only=True)
class DeviceJob:
    id: str
    runner: str
    archive: str
    required: bool


@dataclass(frozen=True, kw_only=True)
class ClientJob:
    platform: Platform
    runner: str
    required: bool


@dataclass(frozen=True, kw_only=True)
class Schedule:
    pin: str
    tag: str
    shared: list[SharedJob]
    archives: list[ArchiveJob]
    devices: list[DeviceJob]
    left_out: dict[str, str]
    """Optional archives that cannot be built or proven, each with the reason."""
    clients: list[ClientJob] = field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        return {"schema": 1, **asdict(self)}


def schedule(
    project: Project,
    pin: str | None,
    gpu_runners: Collection[str],
    obstacle_to: Callable[[Target], str | None],
) -> Schedule:
    targets, left_out, refusals = [], {}, []
    for target in targets_of(project, pin, None):
        obstacle = obstacle_to(target) or _proof_obstacle(target, gpu_runners)
        if obstacle is None:
            targets.append(target)
        elif _is_required(target):
            refusals.append(f"{_id(target)} is required. {obstacle}")
        else:
            left_out[_id(target)] = obstacle
    if refusals or not targets:
        raise UsageError("\n".join(refusals) or "The matrix leaves nothing to release.")
    return Schedule(
        pin=targets[0].pin_name,
        tag=targets[0].tag,
        shared=_shared(project, targets),
        archives=[_archive(project, target) for target in targets],
        devices=[
            DeviceJob(id=_id(t), runner=label, archive=t.archive_name, required=_is_required(t))
            for t in targets
            if (label := t.row.gpu_runner) and label in gpu_runners and t.gpu
        ],
        left_out=left_out,
        clients=[
            ClientJob(
                platform=platform,
                runner=systems.PLATFORMS[platform].hosted_runner,
                required=any(_is_required(t) for t in targets if t.platform == platform),
            )
            for platform in dict.fromkeys(target.platform for target in targets)
            if project.matrix.client
        ],
    )


def _id(target: Target) -> str:
    return f"{target.variant_name}-{target.platform}"


def _is_required(target: Target) -> bool:
    return target.row.standing == "required"


def _has_software_device(target: Target) -> bool:
    has_one = target.gpu and target.gpu.backend.software_device_variables
    return bool(has_one) and target.system.runner_has_software_device


def _needs_wine(target: Target) -> bool:
    return systems.of(target.built_on) is not target.system


def _proof_obstacle(target: Target, gpu_runners: Collection[str]) -> str | None:
    level, label = target.row.level, target.row.gpu_runner
    if _needs_wine(target):
        reached = Level.WINE
    elif target.gpu:
        reached = Level.SOFTWARE if _has_software_device(target) else Level.AUDITED
    else:
        reached = Level.HARDWARE
    if reached.reaches(LEVELS[level]) or (target.gpu and label in gpu_runners):
        return None
    return (
        f"Its level, {level}, needs a GPU runner, and '{label or 'none'}' is not among those given."
    )


def _executor(project: Project, *toolchains: str) -> str:
    kinds = (KINDS[project.matrix.toolchains[name].kind] for name in toolchains)
    return "native" if all(kind.runs_natively for kind in kinds) else "docker"


def _shared(project: Project, targets: list[Target]) -> list[SharedJob]:
    users: dict[tuple[Platform, str, str], list[Target]] = {}
    for target in targets:
        # The core's job builds the web UI on its way.
        cores = {"core": target.core.model_dump_json() + target.web_ui.toolchain}
        for step, recipe in (cores | {f"plugin-{name}": "" for name in target.plugins}).items():
            users.setdefault((target.platform, step, recipe), []).append(target)
    jobs = []
    for (platform, step, _), sharing in users.items():
        if len(sharing) > 1:
            first = min(sharing, key=lambda target: len(target.plugins))
            is_own = step == "core" and (first.variant.core or first.variant.web_ui)
            jobs.append(
                SharedJob(
                    id=f"{platform}-{step}" + (f"-of-{first.variant_name}" if is_own else ""),
                    platform=platform,
                    runner=systems.PLATFORMS[first.built_on].hosted_runner,
                    variant=first.variant_name,
                    step=step,
                    executor=_archive(project, first).executor,
                    required=any(map(_is_required, sharing)),
                )
            )
    return jobs


def _archive(project: Project, target: Target) -> ArchiveJob:
    toolchains = (target.core.toolchain, *(plugin.toolchain for plugin in target.plugins.values()))
    rows, executor = project.matrix.toolchains, _executor(project, *toolchains)
    images = (rows[name].image or project.matrix.base_image for name in toolchains)
    return ArchiveJob(
        id=_id(target),
        platform=target.platform,
        runner=target.row.runner or systems.PLATFORMS[target.built_on].hosted_runner,
        variant=target.variant_name,
        archive=target.archive_name,
        executor=executor,
        required=_is_required(target),
        oldest_image=target.variant.limits.oldest_image,
        software_device=_has_software_device(target),
        wine=_needs_wine(target),
        images=tuple(dict.fromkeys(images)) if executor == "docker" else (),
    )
