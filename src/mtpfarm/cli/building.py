"""Tasks that build."""

import json as json_format
from pathlib import Path

from invoke import Context

from mtpfarm.cli.options import open_farm
from mtpfarm.cli.task import task


@task(
    minimal="The server alone, for one kind of CPU, with no web UI.",
    stock="Leave the patches out. The archive stays out of dist/.",
    step="Run only this step, and those that it needs. No gate.",
    dry_run="List the steps, and which are cached.",
)
def build(
    _: Context,
    variant: list[str] | None = None,
    pin: str | None = None,
    executor: str = "auto",
    base_image: str | None = None,
    minimal: bool = False,
    stock: bool = False,
    step: str | None = None,
    dry_run: bool = False,
    matrix: str | None = None,
    gpu_archs: str | None = None,
    toolchain: str | None = None,
) -> None:
    """Build an archive, prove the fix on it, and put it in dist/."""
    from mtpfarm.cli import tables
    from mtpfarm.pipeline import build as job

    farm = open_farm(matrix, base_image)
    targets = farm.project.targets(
        variant, pin, minimal=minimal, stock=stock, gpu_archs=gpu_archs, toolchain=toolchain
    )
    runner = farm.runner(executor)
    if dry_run:
        for target in targets:
            entries = job.entries(farm, farm.plan(target), step)
            print(target.archive_name)
            states = (
                (name, "cached" if path.exists() else "to run") for name, path in entries.items()
            )
            tables.print_table(states, "  ")
        return
    farm.require_buildable(targets, runner)
    for target in targets:
        if step:
            print(job.run_step(farm, runner, target, step))
            continue
        built = job.build(farm, runner, target, Path("dist"))
        tables.print_report(built.report)
        if not built.report.passed:
            raise tables.failure_of(built.report, f"\nIt stays out of dist/: {built.archive}")
        print(built.archive if built.delivered else f"Stock stays out of dist/: {built.archive}")


@task("list")
def list_(_: Context, json: bool = False, matrix: str | None = None) -> None:
    """Show the pins and variants, and what this machine can build."""
    from mtpfarm.cli import tables
    from mtpfarm.pipeline.overview import overview

    listing = overview(open_farm(matrix).project)
    if json:
        print(json_format.dumps(listing.as_json(), indent=2))
        return
    pins = [
        (p.name, p.tag, "default" if p.default else "" if p.checked else "unchecked, in no release")
        for p in listing.pins
    ]
    tables.print_table([("pin", "tag", ""), *pins])
    print()
    variants = [
        (
            v.name,
            ", ".join(
                name if checked else f"{name} (unchecked)" for name, checked in v.platforms.items()
            ),
            v.summary,
        )
        for v in listing.variants
    ]
    tables.print_table([("variant", "platforms", f"on this {listing.host}"), *variants])


@task(toolchain="Lock only this toolchain.")
def lock(_: Context, toolchain: str | None = None, matrix: str | None = None) -> None:
    """Resolve toolchains to names, versions and hashes, in locks/."""
    from mtpfarm.pipeline import toolchains

    toolchains.lock(open_farm(matrix), toolchain)


@task(out="The folder to write to.")
def render(
    _: Context,
    variant: list[str] | None = None,
    out: str = "rendered",
    base_image: str | None = None,
    matrix: str | None = None,
    pin: str | None = None,
    gpu_archs: str | None = None,
    toolchain: str | None = None,
) -> None:
    """Write a variant's Dockerfiles: its toolchains, one that builds, and one that serves."""
    from mtpfarm.pipeline import toolchains

    farm = open_farm(matrix)
    names = toolchains.with_dockerfiles(farm, farm.project.variant_names(variant))
    written = [
        folder
        for target in farm.project.targets(names, pin, gpu_archs=gpu_archs, toolchain=toolchain)
        for folder in toolchains.render(farm, target, Path(out), base_image)
    ]
    for folder in dict.fromkeys(written):
        print(folder / "Dockerfile")


@task()
def schema(_: Context) -> None:
    """Print the JSON Schema of matrix.yaml."""
    from mtpfarm.matrix.model import json_schema

    print(json_schema(), end="")
