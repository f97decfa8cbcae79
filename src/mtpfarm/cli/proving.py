"""Tasks that prove."""

from pathlib import Path

from invoke import Context

from mtpfarm.cli.options import open_farm, server_path
from mtpfarm.cli.task import task
from mtpfarm.cli.terminal import Terminal
from mtpfarm.errors import CheckFailedError, StepError, UsageError


@task(
    path="An archive, a folder, or a llama-server.",
    full="Add the harder routes, other kinds of model, a soak and a long chat.",
    model="Run the routes on this MTP model too.",
    device="Prove it on the GPU too. Fails if there is none.",
    save="Add the results to the report beside the archive.",
)
def verify(
    _: Context,
    path: str,
    full: bool = False,
    model: str | None = None,
    json: bool = False,
    device: bool = False,
    save: bool = False,
) -> None:
    """Test a llama-server for the bug. This runs the programs that it is given."""
    from mtpfarm.cli import tables
    from mtpfarm.verify import gate, unpacked

    subject = server_path(path)
    if save and subject.exists() and not unpacked.is_archive(subject):
        raise UsageError("--save needs an archive, since a report is tied to its bytes.")
    report = gate.verify(
        subject,
        Terminal(),
        tiers=gate.FULL if full else gate.BASIC,
        model=Path(model) if model else None,
        on_device=device,
    )
    if save:
        report.save_beside(subject)
    if json:
        print(report.to_json(), end="")
    else:
        tables.print_report(report)
    if not report.passed:
        raise tables.failure_of(report)


@task(only="Try only this mutant. May repeat.")
def mutants(
    _: Context,
    pin: str | None = None,
    only: list[str] | None = None,
    executor: str = "auto",
    base_image: str | None = None,
    matrix: str | None = None,
) -> None:
    """Take out each part of the fix in turn, and show which checks catch that."""
    from mtpfarm.cli import tables
    from mtpfarm.pipeline import mutants as job

    farm = open_farm(matrix)
    target = farm.project.target(pin=pin)
    trials = list(job.trials(farm, farm.runner(executor, base_image), target, only or []))
    rows = [("mutant", "result", "caught by")]
    for trial in trials:
        result = "ERROR" if trial.error else "SURVIVED" if trial.survived else "killed"
        more = f", and {len(trial.caught_by) - 3} more" if len(trial.caught_by) > 3 else ""
        rows.append((trial.name, result, ", ".join(trial.caught_by[:3]) + more))
    tables.print_table(rows)
    if errors := [f"Mutant {trial.name}: {trial.error}" for trial in trials if trial.error]:
        raise StepError("\n".join(errors))
    if survivors := [trial.name for trial in trials if trial.survived]:
        raise CheckFailedError(f"No check caught: {', '.join(survivors)}. Add one that does.")
