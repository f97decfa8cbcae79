"""From a pinned commit to a proven archive in `dist/`."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from mtpfarm import files, locations
from mtpfarm.archive import names
from mtpfarm.archive.report import Report
from mtpfarm.compile import package, schedule
from mtpfarm.compile.plan import Plan
from mtpfarm.compile.runner import Runner
from mtpfarm.errors import ArchiveError, UsageError
from mtpfarm.matrix.project import Target
from mtpfarm.matrix.yaml_file import suggestion
from mtpfarm.pipeline import overview
from mtpfarm.pipeline.farm import Farm


@dataclass(frozen=True)
class Built:
    archive: Path
    """In `dist/` if it was delivered, else in the cache."""
    report: Report
    delivered: bool


def build(farm: Farm, runner: Runner, target: Target, dist: Path) -> Built:
    return carry_out(farm, runner, farm.plan(target), dist)


def carry_out(farm: Farm, runner: Runner, plan: Plan, dist: Path) -> Built:
    target = plan.target
    if not (target.pin.checked and target.row.checked):
        what = f"{target.variant_name} whole at pin {target.pin_name} on {target.platform}"
        farm.reporter.note(f"the project has never built {what}; the gate decides")
    archive = package.archive(plan, runner)
    report = _gate(farm, target, archive)
    if target.stock or not report.passed:
        return Built(archive, report, delivered=False)
    return Built(_deliver(archive, report, dist), report, delivered=True)


def entries(farm: Farm, plan: Plan, only: str | None = None) -> dict[str, Path]:
    """Where each step's output is, or will be."""
    keys = {step.name: step.key for step in plan.steps} | {package.NAME: package.key(plan)}
    if only and only not in keys:
        raise UsageError(f"Unknown step '{only}'. {suggestion(only, keys)}")
    return {name: farm.cache.entry(name, keys[name]) for name in ([only] if only else keys)}


def run_step(farm: Farm, runner: Runner, target: Target, name: str) -> Path:
    """Run one step and those that it needs, and share them. Returns its output."""
    plan = farm.plan(target)
    entry = entries(farm, plan, name)[name]
    steps = [step for step in plan.steps if name in (step.name, package.NAME)]
    if name == package.NAME:
        package.archive(plan, runner)
    else:
        runner.outputs(steps)
    shared = [each.name for each in schedule.with_needs(steps) if each.shared]
    if name == package.NAME and package.is_shared(plan):
        shared.append(name)
    for each, path in entries(farm, plan).items():
        if each in shared and path.is_dir():
            farm.cache.share(path)
    return entry


def _gate(farm: Farm, target: Target, archive: Path) -> Report:
    """A pass is kept, and stands while the bytes, the checks and the means to run them stay."""
    basic_only = target.minimal or target.stock
    key = files.digest(
        [
            files.sha256_of(archive),
            files.sha256_of(names.tests_beside(archive)),
            files.code_digest(locations.PACKAGE / "verify", locations.PACKAGE / "archive"),
            overview.missing_for_part_1(target),
        ]
    )
    kept = farm.cache_folder / "reports" / f"{key[:24]}.json"
    with files.locked(kept, "gate", farm.reporter):
        if kept.exists() and (report := Report.read(kept)).passed:
            kept.touch()  # `clean` goes by the time of last use
            farm.reporter.note("gate: these bytes have passed these checks")
            return report
        from mtpfarm.verify import gate  # slow to import

        report = gate.verify(archive, farm.reporter, tiers=gate.BASIC if basic_only else gate.FULL)
        report.write(kept)
        report.write(names.report_beside(archive))
        return report


def _deliver(archive: Path, report: Report, dist: Path) -> Path:
    delivered = dist / archive.name
    with suppress(FileNotFoundError, ArchiveError):
        report = report.with_earlier(Report.read(names.report_beside(delivered)))
    # All are written before any is renamed, and the archive is renamed last.
    with ExitStack() as renames:
        for source in (archive, *package.companions(archive)):
            files.copy(source, renames.enter_context(files.replacing(dist / source.name)))
        report.write(renames.enter_context(files.replacing(names.report_beside(delivered))))
    return delivered
