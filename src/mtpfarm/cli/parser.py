"""Run a collection of tasks as the program `mtpfarm`."""

import gc
import os
import sys

from invoke import Collection, Program
from invoke.exceptions import ParseError

from mtpfarm import __version__
from mtpfarm.errors import UsageError


class _Program(Program):
    """Invoke exits with 1 on bad usage, which here means that a check failed."""

    def parse_core(self, argv: list[str] | None) -> None:
        try:
            super().parse_core(argv)
        except ParseError as error:
            self._refuse(error)

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            self._refuse(error)
        # Invoke takes the word after such a task as its argument, even --help.
        for task in self.tasks:
            if any(argument.value in ("--help", "-h") for argument in task.positional_args):
                self.args.help.value = task.name

    def _refuse(self, error: ParseError) -> None:
        print(f"error: {error} See `mtpfarm --help`, or `mtpfarm TASK --help`.", file=sys.stderr)
        sys.exit(UsageError.exit_code)


def run(tasks: Collection) -> None:
    # Loading makes many objects and no garbage.
    gc.set_threshold(100_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them is slow
    _Program(name="mtpfarm", binary="mtpfarm", version=__version__, namespace=tasks).run()
