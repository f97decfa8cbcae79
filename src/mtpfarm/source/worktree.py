"""A series as commits in a work tree, and back to files."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mtpfarm import files
from mtpfarm.errors import PatchError, UsageError
from mtpfarm.source import series
from mtpfarm.source.git import GitError, git
from mtpfarm.source.series import Patch
from mtpfarm.source.store import SourceStore

# The commit that equals the files, and those files' digest, as of the last `edit` or `save`.
_SAVED = "refs/mtpfarm/saved"
_SAVED_FILES = "mtpfarm.series"
_BUMP = "mtpfarm.bump"


class Bumped(NamedTuple):
    commit: str
    near: str
    """The pin that its series came from."""


def left_by_bump(path: Path) -> Bumped | None:
    mark = git(path.resolve(), "config", "--default=", _BUMP) if (path / ".git").is_dir() else ""
    return Bumped(*mark.split()) if mark else None


class WorkTree:
    def __init__(self, path: Path, store: SourceStore, commit: str, folder: Path) -> None:
        self.path = path.resolve()
        self._store = store
        self._commit = commit
        self._folder = folder

    def open(self) -> None:
        """Check out the pin with one commit per patch. Unsaved work stops this."""
        patches = series.read_series(self._folder)
        if self._exists():
            self._require_saved()
        elif self.path.exists() and any(self.path.iterdir()):
            raise UsageError(f"{self.path} holds other files. Move them away first.")
        series.apply(self._store, self._commit, patches)  # names a hunk that does not apply
        self.path.mkdir(parents=True, exist_ok=True)
        self._git("init", "--quiet")
        self._git("fetch", "--quiet", "--depth=1", self._store.path, self._commit)
        self._git("checkout", "--quiet", "-B", "series", self._commit)
        self._git("update-ref", _SAVED, "HEAD")
        for patch in patches:
            self.commit(patch)
            self._git("update-ref", _SAVED, "HEAD")
        self.mark_saved()

    def commit(self, patch: Patch) -> None:
        """Add a mail from `git format-patch`, or a plain diff, which its file name describes."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "patch")
            file.write_bytes(patch.content)
            try:
                if re.match(rb"From[ :]", patch.content):
                    self._git(
                        "am",
                        "--quiet",
                        "--keep-cr",
                        "--keep-non-patch",
                        "--whitespace=nowarn",
                        file,
                    )
                else:
                    subject = re.sub(r"^\d+-", "", Path(patch.name).stem).replace("-", " ")
                    self._git("apply", "--index", "--whitespace=nowarn", file)
                    self._git("commit", "--quiet", "--message", subject)
            except GitError as error:
                if (self.path / ".git/rebase-apply").exists():
                    self._git("am", "--abort")
                raise PatchError(f"{patch.name} cannot become a commit: {error}") from error

    def save(self) -> list[str]:
        """Write the commits back as patch files. Returns the names of the files that changed."""
        if not self._exists():
            raise UsageError(f"There is no work tree at {self.path}. Run `patches.edit` first.")
        edited, before = self.to_save(), self._saved_files()
        untouched = self._git("rev-parse", "HEAD") == self._git("rev-parse", _SAVED)
        after = before if untouched else edited
        tree = series.apply(self._store, self._commit, after)

        wanted = {
            self._folder / patch.name: patch.content for patch in after if patch not in before
        }
        combined = series.combined_file(self._folder)
        content = series.combine(self._store, self._commit, tree)
        if not combined.exists() or combined.read_bytes() != content:
            wanted[combined] = content
        for path, content in wanted.items():
            files.write(path, content)
        dropped = {patch.name for patch in before} - {patch.name for patch in after}
        for name in dropped:
            (self._folder / name).unlink()
        self.mark_saved()
        return sorted({path.name for path in wanted} | dropped)

    def to_save(self) -> list[Patch]:
        """Its commits, unless writing them would undo a change to the files."""
        edited = self.patches()
        if self._git("config", "--default=", _SAVED_FILES) != _digest(self._saved_files()):
            raise UsageError(
                f"The files in {self._folder} changed after `patches.edit`, and saving would undo "
                "that. Restore them, or move the work tree away and edit again."
            )
        return edited

    def _saved_files(self) -> list[Patch]:
        return series.read_series(self._folder) if self._folder.exists() else []

    def patches(self) -> list[Patch]:
        """Its commits, as they are now."""
        self._require_committed()
        span = f"{self._commit}..HEAD"
        if self._git("rev-list", "--max-parents=0", "HEAD") != self._commit or self._git(
            "rev-list", "--merges", span
        ):
            raise UsageError(
                f"The commits in {self.path} must be one line on top of the pin, "
                f"{self._commit[:12]}. Rebase them onto it, or delete that folder to start again."
            )
        if cut := self._git("log", "--format=%s", "--extended-regexp", "--grep=^---( |$)", span):
            raise UsageError(f"git would cut the message of '{cut}' at its `---` line. Reword it.")
        with tempfile.TemporaryDirectory() as folder:
            self._git(
                *("format-patch", "--zero-commit", "--no-signature", "--no-numbered"),
                *("--abbrev=12", "--output-directory", folder, span),
            )
            return series.read_series(Path(folder))

    def status(self) -> str:
        return self._git("status")

    def mark_bump(self, near: str) -> None:
        """Its commits are about to move, and none of them is saved in its folder."""
        self._git("config", _BUMP, f"{self._commit} {near}")
        self._git("update-ref", _SAVED, self._commit)
        self._git("config", _SAVED_FILES, _digest([]))

    def _exists(self) -> bool:
        return (self.path / ".git").is_dir()

    def _require_committed(self) -> None:
        if any((self.path / ".git" / name).exists() for name in ("rebase-merge", "rebase-apply")):
            raise UsageError(f"A rebase is under way in {self.path}. Finish or abort it first.")
        if status := self._git("status", "--short"):
            raise UsageError(
                f"{self.path} has changes that are not committed. Commit them and run "
                f"`patches.save`, or discard them:\n{status}"
            )

    def _require_saved(self) -> None:
        self._require_committed()
        saved = self._git("for-each-ref", "--format=%(objectname)", _SAVED)
        tips = self._git("for-each-ref", "--format=%(objectname)", "refs/heads/series").split()
        if saved and {*tips, self._git("rev-parse", "HEAD")} != {saved}:
            raise UsageError(
                f"{self.path} has commits that are not saved. Run `patches.save`, or delete it."
            )

    def mark_saved(self) -> None:
        self._git("update-ref", _SAVED, "HEAD")
        self._git("config", _SAVED_FILES, _digest(series.read_series(self._folder)))

    def _git(self, *arguments: str | Path) -> str:
        return git(self.path, *arguments)


def _digest(patches: Sequence[Patch]) -> str:
    return files.digest([(patch.name, patch.content.hex()) for patch in patches])
