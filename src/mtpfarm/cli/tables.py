"""Results on stdout."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from mtpfarm.archive.report import Check, Report, Status, Verdict
from mtpfarm.errors import CheckFailedError, FarmError, NoMtpError, ServerStartError

_ALWAYS_IN_FULL = (
    "routes",
    "your model",
    "C++ tests",
    "archive",
    "server",
    "portability",
    "device",
    "search",
)
_MARKS = {Status.PASSED: "ok", Status.FAILED: "FAILED"}


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(indent + line.rstrip())


def print_report(report: Report) -> None:
    """A line per basic route. A large group that passed takes one line."""
    left_out = [
        c for c in report.checks if c.status is Status.NOT_RUN and c.group not in _ALWAYS_IN_FULL
    ]
    shown = (check for check in report.checks if check not in left_out)
    for group, members in groupby(shown, lambda check: check.group):
        checks = list(members)
        passed = sum(check.status is Status.PASSED for check in checks)
        print(f"{group}: {passed} of {len(checks)} passed")
        if group not in _ALWAYS_IN_FULL:
            checks = [check for check in checks if check.status is not Status.PASSED]
        print_table(((_MARKS.get(c.status, c.status), c.name, c.detail) for c in checks), "  ")
    for check in report.checks:
        if check.name == "long chat" and check.replies:
            _print_replies(check)
    if any(check.replay for check in report.checks):
        print("With --json, the report holds the requests of each seed above, under `replay`.")
    if left_out:
        groups = "; ".join(dict.fromkeys(check.group for check in left_out))
        print(f"not run, {len(left_out)} routes that `verify --full` adds: {groups}")
    if report.level:
        print(f"level: {report.proof}")
    print(f"verdict: {report.subject} {report.verdict}", flush=True)


def _print_replies(check: Check) -> None:
    print(f"{check.name}:")
    header = ("request", "prompt tokens", "cached", "prompt time", "drafts accepted")
    rows = [
        (
            r.label,
            r.prompt_tokens,
            r.cached_tokens,
            f"{r.prompt_seconds:.2f} s",
            f"{r.accepted} of {r.drafted}",
        )
        for r in check.replies
    ]
    print_table([header, *rows], "  ")


def failure_of(report: Report, advice: str = "") -> FarmError:
    """The error, and so the exit code, for a report that did not pass."""
    if report.verdict is Verdict.DOES_NOT_START:
        return ServerStartError(f"The server does not start: {report.failures[-1].detail}.{advice}")
    if report.verdict is Verdict.NO_MTP:
        return NoMtpError(f"The server has no MTP, so the bug cannot be tested.{advice}")
    if (first := report.failures[0]).group == "device" and report.device is None:
        return CheckFailedError(f"It does not run on a GPU: {first.detail}.{advice}")
    titles = [check.title for check in report.failures]
    more = f", and {len(titles) - 8} more" if len(titles) > 8 else ""
    return CheckFailedError(f"Failed: {', '.join(titles[:8])}{more}.{advice}")
