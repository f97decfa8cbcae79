"""Carry a series onto another commit, with a three-way merge of each patch."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from mtpfarm import files
from mtpfarm.errors import PatchError
from mtpfarm.source import series
from mtpfarm.source.git import GitError, git
from mtpfarm.source.series import Patch
from mtpfarm.source.store import SourceStore
from mtpfarm.source.worktree import WorkTree


class PatchOutcome(StrEnum):
    APPLIES = "applies"
    MERGED = "merged"
    UPSTREAM = "already upstream"
    CONFLICTS = "conflicts"


@dataclass(frozen=True)
class Carried:
    patch: str
    outcome: PatchOutcome
    detail: str = ""


@dataclass(frozen=True)
class Move:
    store: SourceStore
    folder: Path
    """Of the series."""
    old: str
    new: str

    def try_out(self, scratch: Path) -> tuple[list[Carried], list[Patch]]:
        """What became of each patch, and the new series, which is of no use after a conflict."""
        with files.scratch(scratch):
            WorkTree(scratch, self.store, self.old, self.folder).open()
            outcomes = list(self._pick_each(scratch))
            return outcomes, WorkTree(scratch, self.store, self.new, self.folder).patches()

    def leave(self, path: Path, folder: Path, near: str) -> None:
        """A work tree for the series `folder`, whose rebase stands at the first conflict."""
        WorkTree(path, self.store, self.old, self.folder).open()
        git(path, "fetch", "--quiet", "--depth=1", self.store.path, self.new)
        WorkTree(path, self.store, self.new, folder).mark_bump(near)
        with suppress(GitError):
            git(path, "rebase", "--merge", "--empty=drop", "--onto", self.new, self.old)

    def _pick_each(self, path: Path) -> Iterator[Carried]:
        commits = git(path, "rev-list", "--reverse", f"{self.old}..HEAD").split()
        git(path, "fetch", "--quiet", "--depth=1", self.store.path, self.new)
        git(path, "checkout", "--quiet", "--detach", self.new)
        unresolved: set[str] = set()
        for patch, commit in zip(series.read_series(self.folder), commits, strict=True):
            before = git(path, "rev-parse", "HEAD")
            touched = set(self._lines(path, "diff", "--name-only", f"{commit}^", commit))
            fits = self._fits(path, before, patch)
            if conflicts := self._pick(path, commit):
                unresolved.update(conflicts)
                yield Carried(patch.name, PatchOutcome.CONFLICTS, f"in {', '.join(conflicts)}")
            elif not git(path, "diff", "--name-only", before, "HEAD"):
                git(path, "reset", "--quiet", "--hard", before)
                yield Carried(patch.name, PatchOutcome.UPSTREAM)
            else:
                detail = "if the conflicts above go our way" if touched & unresolved else ""
                yield Carried(
                    patch.name, PatchOutcome.APPLIES if fits else PatchOutcome.MERGED, detail
                )

    def _fits(self, path: Path, head: str, patch: Patch) -> bool:
        try:
            series.apply(SourceStore.at(path / ".git"), head, [patch])
        except PatchError:
            return False
        return True

    def _pick(self, path: Path, commit: str) -> list[str]:
        """The files in conflict. Our side wins there, so that later patches get a fair trial."""
        pick = ("cherry-pick", "--keep-redundant-commits", commit)
        try:
            git(path, *pick)
        except GitError:
            if not (conflicts := self._lines(path, "diff", "--name-only", "--diff-filter=U")):
                raise
            git(path, "cherry-pick", "--abort")
            try:
                git(path, *pick, "--strategy-option=theirs")
            except GitError:  # a file is gone upstream
                git(path, "add", "--all")
                git(path, "commit", "--quiet", "--allow-empty", "--reuse-message", commit)
            return conflicts
        return []

    @staticmethod
    def _lines(path: Path, *arguments: str) -> list[str]:
        return git(path, *arguments).splitlines()
