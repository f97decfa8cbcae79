"""The gate's report: each check, and what came of it."""

from datetime import datetime
from enum import StrEnum

from mtpfarm.archive.document import Document, Record


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN_LIMIT = "known limit"
    NOT_RUN = "not run"


class Verdict(StrEnum):
    PASSED = "passed"
    HAS_THE_BUG = "has the bug"
    FAILED = "failed"
    NO_MTP = "has no MTP"
    DOES_NOT_START = "does not start"


class Fault(StrEnum):
    CARRIER = "carrier"
    TEXT = "text"
    REUSE = "reuse"
    NO_DRAFTS = "no drafts"
    CRASH = "crash"
    OTHER = "other"


class Measurement(Record):
    """One judged reply."""

    label: str
    prompt_tokens: int
    cached_tokens: int
    drafted: int
    accepted: int
    prompt_seconds: float


class Check(Record):
    group: str
    name: str
    status: Status
    detail: str
    faults: tuple[Fault, ...] = ()
    statistical: bool = False
    """The carrier was compared, and cannot be called right or wrong."""
    seconds: float = 0
    replies: tuple[Measurement, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}"


class Report(Document):
    subject: str
    sha256: str | None
    """Of the archive, where the subject is one."""
    build_string: str | None
    verdict: Verdict
    host: str
    finished: datetime
    mtpfarm: str
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status is Status.FAILED]


def outcome(group: str, name: str, problems: list[str], success: str) -> Check:
    """A check that passes if it found no problem."""
    if problems:
        detail = "; ".join(problems)
        return Check(
            group=group, name=name, status=Status.FAILED, detail=detail, faults=(Fault.OTHER,)
        )
    return Check(group=group, name=name, status=Status.PASSED, detail=success)


def not_run(group: str, name: str, reason: str) -> Check:
    return Check(group=group, name=name, status=Status.NOT_RUN, detail=reason)
