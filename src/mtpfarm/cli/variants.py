"""Build variants in turn, and end with a table of how each went."""

from collections.abc import Sequence
from pathlib import Path

from mtpfarm.cli import tables
from mtpfarm.cli.terminal import duration
from mtpfarm.compile.runner import Runner
from mtpfarm.errors import FarmError, UsageError
from mtpfarm.matrix.target import Target
from mtpfarm.pipeline import batch
from mtpfarm.pipeline import build as job
from mtpfarm.pipeline.farm import Farm
from mtpfarm.pipeline.overview import gate_obstacle


def build(farm: Farm, runner: Runner, targets: Sequence[Target], keep_going: bool) -> None:
    for target in targets:
        if obstacle := gate_obstacle(target):
            raise UsageError(f"Cannot build '{target.variant_name}': {obstacle}. Install it.")
    outcomes: list[batch.Outcome] = []
    failures: dict[str, FarmError] = {}
    for target in targets:
        outcomes.append(batch.attempt(farm, runner, target, Path("dist")))
        if isinstance(result := outcomes[-1].result, FarmError):
            failures[target.variant_name] = result
        else:
            tables.print_report(result.report)
            if not result.report.passed:
                advice = f"\nIt stays out of dist/: {result.archive}"
                failures[target.variant_name] = tables.failure_of(result.report, advice)
        if failures and not keep_going:
            break
    untried = [(target.variant_name, "not tried", "", "") for target in targets[len(outcomes) :]]
    print()
    tables.print_table(
        [("variant", "result", "time", "cache hits"), *map(_row, outcomes), *untried]
    )
    for built in (outcome.result for outcome in outcomes):
        if isinstance(built, job.Built) and built.report.passed:
            print(
                built.archive if built.delivered else f"Stock stays out of dist/: {built.archive}"
            )
    _raise_together(failures, named=len(targets) > 1)


def run_step(
    farm: Farm, runner: Runner, targets: Sequence[Target], step: str, keep_going: bool
) -> None:
    failures: dict[str, FarmError] = {}
    for target in targets:
        try:
            print(job.run_step(farm, runner, target, step))
        except FarmError as error:
            failures[target.variant_name] = error
            if not keep_going:
                break
    _raise_together(failures, named=len(targets) > 1)


def _row(outcome: batch.Outcome) -> tuple[str, str, str, str]:
    if isinstance(built := outcome.result, FarmError):
        result = "FAILED to build"
    else:
        result = "passed" if built.report.passed else "FAILED the gate"
    hits = f"{outcome.hits} of {outcome.steps} steps" if outcome.steps else ""
    remote = f", {outcome.remote_hits} remote" if outcome.remote_hits else ""
    return outcome.target.variant_name, result, duration(outcome.seconds), hits + remote


def _raise_together(failures: dict[str, FarmError], *, named: bool) -> None:
    """With the exit code of the first."""
    if not failures:
        return
    first = next(iter(failures.values()))
    if not named:
        raise first
    variants_by_message: dict[str, list[str]] = {}
    for variant, error in failures.items():
        variants_by_message.setdefault(str(error), []).append(variant)
    lines = (f"{', '.join(names)}: {message}" for message, names in variants_by_message.items())
    raise type(first)("\n".join(lines)) from first
