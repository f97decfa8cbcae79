"""From a pinned commit to a proven archive in `dist/`."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mtpfarm import files, locations
from mtpfarm.archive import tarball
from mtpfarm.archive.report import Report
from mtpfarm.compile import package
from mtpfarm.compile.plan import Plan
from mtpfarm.compile.runner import Runner
from mtpfarm.errors import UsageError
from mtpfarm.matrix.project import Target
from mtpfarm.matrix.yaml_file import suggestion
from mtpfarm.pipeline.farm import Farm


@dataclass(frozen=True)
class Built:
    archive: Path
    """In `dist/` if it was delivered, else in the cache."""
    report: Report
    delivered: bool


def build(farm: Farm, runner: Runner, target: Target, dist: Path) -> Built:
    if not (target.pin.checked and target.variant.platforms[target.platform].checked):
        what = f"pin {target.pin_name} on {target.platform}"
        farm.reporter.note(f"the project has never built {what}; the gate decides")
    archive = package.archive(farm.plan(target), runner)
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
    """Run one step and those that it needs. Returns its output."""
    plan = farm.plan(target)
    entry = entries(farm, plan, name)[name]
    if name == package.NAME:
        package.archive(plan, runner)
    else:
        runner.output(next(step for step in plan.steps if step.name == name))
    return entry


def _gate(farm: Farm, target: Target, archive: Path) -> Report:
    """A pass is kept, and stands for as long as the bytes and the checks stay the same."""
    basic_only = target.minimal or target.stock
    key = files.digest(
        [
            files.sha256_of(archive),
            files.sha256_of(tarball.tests_beside(archive)),
            files.code_digest(locations.PACKAGE / "verify", locations.PACKAGE / "archive"),
        ]
    )
    kept = farm.cache_folder / "reports" / f"{key[:24]}.json"
    with files.locked(kept, "gate", farm.reporter):
        if kept.exists() and (report := Report.read(kept)).passed:
            farm.reporter.note("gate: these bytes have passed these checks")
            return report
        from mtpfarm.verify import gate  # slow to import

        report = gate.verify(archive, farm.reporter, tiers=gate.BASIC if basic_only else gate.FULL)
        report.write(kept)
        report.write(tarball.report_beside(archive))
        return report


def _deliver(archive: Path, report: Report, dist: Path) -> Path:
    delivered = dist / archive.name
    # All three are written before any is renamed, and the archive is renamed last.
    with ExitStack() as renames:
        new_archive, new_tests, new_report = (
            renames.enter_context(files.replacing(path))
            for path in (
                delivered,
                tarball.tests_beside(delivered),
                tarball.report_beside(delivered),
            )
        )
        files.copy(archive, new_archive)
        files.copy(tarball.tests_beside(archive), new_tests)
        report.write(new_report)
    return delivered
