"""Jobs on toolchains: lock them, and render their Dockerfiles."""

from pathlib import Path

from mtpfarm import files, locations
from mtpfarm.compile import locks, plan
from mtpfarm.errors import ToolchainError, UsageError
from mtpfarm.executors import dockerfile
from mtpfarm.matrix.project import Target
from mtpfarm.matrix.yaml_file import suggestion
from mtpfarm.pipeline.farm import Farm


def lock(farm: Farm, only: str | None) -> None:
    """A platform that does not resolve keeps its old lock, and fails the job at its end."""
    from mtpfarm.compile.solve import solve  # slow to import

    project, toolchains = farm.project, farm.project.matrix.toolchains
    if only and only not in toolchains:
        raise UsageError(f"Unknown toolchain '{only}'. {suggestion(only, toolchains)}")
    failures = []
    for name in [only] if only else toolchains:
        path = project.path.parent / locks.lock_name(name)
        locations.require_own(path)
        old = locks.read_lock(project.find(locks.lock_name(name)))
        locked = {}
        for platform in toolchains[name].platforms:
            try:
                with farm.reporter.step(f"lock {name} for {platform}"):
                    specs = locks.specs_of(toolchains[name], platform)
                    locked[platform] = solve(specs, platform, farm.cache_folder)
            except ToolchainError as error:
                failures.append(f"Cannot lock {name} for {platform}: {error}")
                if platform in old:
                    locked[platform] = old[platform]
        if locked:
            locks.write_lock(path, locked)
    if failures:
        raise ToolchainError("\n".join(failures))


def render(farm: Farm, target: Target, out: Path, base_image: str | None) -> list[Path]:
    """One build context for each toolchain of the target. Returns their folders."""
    folders = []
    for name, toolchain in plan.toolchains_of(farm.project, target).items():
        image = base_image or farm.project.matrix.base_image
        for path, content in dockerfile.build_context(toolchain.environment, image).items():
            files.write(out / name / path, content)
        folders.append(out / name)
    return folders
