"""The tasks as one collection, and as the program `mtpfarm`."""

import gc
import os
import sys

from invoke import Collection, Program
from invoke.exceptions import ParseError

from mtpfarm import __version__, locations
from mtpfarm.cli import (
    benching,
    building,
    bumping,
    caching,
    developing,
    installing,
    patching,
    proving,
    releasing,
)
from mtpfarm.errors import UsageError


def collection() -> Collection:
    tasks = Collection(
        building.build,
        building.reproduce,
        building.list_,
        building.lock,
        building.toolchain,
        building.render,
        building.schema,
        benching.bench,
        bumping.bump,
        bumping.newest,
        caching.clean,
        proving.verify,
        proving.canary,
        proving.mutants,
        releasing.tag_,
        releasing.plan,
        releasing.preflight,
        releasing.publish,
        releasing.yank,
        releasing.keygen,
        releasing.wheel,
        installing.install,
        patches=Collection(patching.check, patching.edit, patching.save, patching.add),
    )
    if locations.checkout():
        tasks.add_task(developing.test)
        tasks.add_task(developing.lint)
    return tasks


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


def main() -> None:
    # Loading makes many objects and no garbage.
    gc.set_threshold(100_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them is slow
    _Program(name="mtpfarm", binary="mtpfarm", version=__version__, namespace=collection()).run()
