"""Tasks of a checkout."""

import subprocess
import sys

from invoke import Context

from mtpfarm import locations
from mtpfarm.cli.task import task
from mtpfarm.errors import CheckFailedError, UsageError

_LINTERS = {
    "ruff check": ("-m", "ruff", "check", "."),
    "ruff format": ("-m", "ruff", "format", "--check", "."),
    "mypy": ("-m", "mypy"),
    "import-linter": ("-c", "from importlinter.cli import lint_imports_command as run; run()"),
}


def _python(*arguments: str) -> bool:
    with subprocess.Popen([sys.executable, *arguments], cwd=locations.checkout()) as process:
        try:
            return process.wait() == 0
        except KeyboardInterrupt:
            process.wait()  # it got the signal too, and has services to stop
            raise


@task(
    quick="Only tests that need no download, toolchain or engine.",
    full="Add whole release builds of each pin, and their mutants.",
)
def test(_: Context, quick: bool = False, full: bool = False) -> None:
    """Run the tests, with a real minimal build and a real Docker Engine."""
    if quick and full:
        raise UsageError("Give --quick or --full, not both.")
    selection = ["-m", "not full"]
    if quick:
        selection = [
            "-m",
            "not (real or engine or full)",
            "--numprocesses=auto",
            "--maxprocesses=4",
        ]
    if not _python("-m", "pytest", *([] if full else selection)):
        raise CheckFailedError("Tests failed.")


@task()
def lint(_: Context) -> None:
    """Run ruff, mypy and import-linter."""
    if failed := [name for name, arguments in _LINTERS.items() if not _python(*arguments)]:
        raise CheckFailedError(f"Failed: {', '.join(failed)}.")
