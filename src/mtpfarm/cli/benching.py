"""The task that finds the best draft length."""

import json as json_format
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context

from mtpfarm import locations
from mtpfarm.cli.flags import server_path, whole_number
from mtpfarm.cli.task import task
from mtpfarm.cli.terminal import Terminal, as_typed
from mtpfarm.errors import INTERRUPTED, UsageError

if TYPE_CHECKING:
    from mtpfarm.pipeline.bench.results import Results


@task(
    path="An archive, a folder, or a llama-server.",
    model="A GGUF file with MTP layers, or `canary` to try the tool.",
    against="A second build, to compare in the same run.",
    server_args="More flags for the server, as in --server-args='-ngl 99'.",
    prompt="A file with a prompt of your own. May repeat. Default: prose and code.",
    runs="Of each setting. Default: 3.",
    tokens="To generate for each prompt. Default: 128.",
    long_prompt="The tokens of the prompt to branch from, or 0 for none. Default: 4000.",
    html="The page to write. Default: bench.html.",
)
def bench(
    _: Context,
    path: str,
    model: str | None = None,
    against: str | None = None,
    server_args: str = "",
    prompt: list[str] | None = None,
    runs: str = "3",
    tokens: str = "128",
    long_prompt: str = "4000",
    html: str = "bench.html",
    json: bool = False,
) -> None:
    """Find the fastest MTP draft length for a model. This runs the programs that it is given."""
    from mtpfarm.pipeline.bench import results, sweep

    if not model:
        raise UsageError("Give --model. It is a GGUF file with MTP layers, or `canary`.")
    if (page := locations.typed(html)).is_dir():
        raise UsageError(f"--html is the folder {page}. Give the name of a file.")
    options = sweep.Options(
        prompts=sweep.read_prompts([locations.typed(each) for each in prompt or ()]),
        server_args=_words(server_args),
        runs=whole_number("--runs", runs, results.LEAST_RUNS, 100),
        tokens=whole_number("--tokens", tokens, 16, 100_000),
        long_prompt=0
        if long_prompt == "0"
        else whole_number("--long-prompt", long_prompt, 16, 10**7),
    )
    job = sweep.Sweep(str(locations.typed(model)), options, Terminal())
    try:
        job.run([server_path(each) for each in (path, against) if each])
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    finally:
        if any(build.runs for build in job.results.builds):
            _show(job.results, page, json)


def _words(typed: str) -> list[str]:
    words = shlex.shlex(typed, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = "" if sys.platform == "win32" else "\\"
    try:
        return [str(locations.typed(word)) if word.startswith("~") else word for word in words]
    except ValueError as error:
        raise UsageError(f"Cannot read --server-args: {error}.") from error


def _show(results: "Results", page: Path, json: bool) -> None:
    from mtpfarm import files
    from mtpfarm.pipeline.bench.html_report import render

    if not results.complete:
        results.notes.append("The run was cut short. These are the results so far.")
    command = as_typed(results.command) if results.command else None
    if json:
        print(json_format.dumps(results.as_json(), indent=2))
    else:
        _print(results, command)
    files.write(page, render(results, command).encode())
    print(f"page: {page}", file=sys.stderr)


def _print(results: "Results", command: str | None) -> None:
    from mtpfarm.cli.tables import print_table
    from mtpfarm.pipeline.bench.results import BRANCH_COLUMNS, COMPARISON_COLUMNS, SETTING_COLUMNS

    for build in results.builds:
        print(f"{build.path}\n{build.about}")
        print_table([SETTING_COLUMNS, *(setting.cells for setting in build.settings)], "  ")
        if build.branches:
            print()
            print_table([BRANCH_COLUMNS, *(branch.cells for branch in build.branches)], "  ")
        print()
    if results.comparison:
        print("The first build's speed, to the second's")
        print_table([COMPARISON_COLUMNS, *results.comparison_cells], "  ")
        print()
    for line in (*results.notes, results.advice(results.builds[0]), command):
        if line:
            print(line, flush=True)
