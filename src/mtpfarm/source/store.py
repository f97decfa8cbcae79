"""One bare repository in the cache holds every pinned commit and every patched tree."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mtpfarm import files
from mtpfarm.errors import SourceError, UsageError
from mtpfarm.events import Reporter
from mtpfarm.matrix.model import Pin
from mtpfarm.source.git import GitError, git, git_bytes

REACH_SECONDS = 8

InIndex = Callable[..., str]


class SourceStore:
    def __init__(self, cache: Path, reporter: Reporter) -> None:
        self.path = cache / "source.git"
        self._reporter = reporter

    def fetch(self, pin: Pin, upstream: str) -> None:
        """Get the commit from the first source that has it. git checks the hash."""
        sources = self._sources(pin, upstream)
        with files.locked(self.path, "source", self._reporter):
            self.path.mkdir(exist_ok=True)
            git(self.path, "init", "--quiet", "--bare", "--template=")
            if git(self.path, "for-each-ref", _reference(pin.commit)):
                return
            (self.path / "shallow.lock").unlink(missing_ok=True)  # left by a killed fetch
            failures = []
            for name, fetch in sources:
                try:
                    with self._reporter.step(f"fetch {pin.commit[:12]} from {name}"):
                        fetch()
                    return
                except SourceError as error:
                    failures.append(f"  {name}: {str(error).splitlines()[0]}")
                    if len(failures) < len(sources):
                        self._reporter.note(f"{failures[-1].strip()}; trying the next source")
        advice = "Check the pin, or set MTPFARM_SOURCE to git, pypi or a clone that has it."
        raise SourceError("\n".join([f"Cannot fetch commit {pin.commit}:", *failures, advice]))

    def _sources(self, pin: Pin, upstream: str) -> list[tuple[str, Callable[[], None]]]:
        known = {
            "git": ("upstream's git", lambda: self._from_remote(upstream, pin.commit)),
            "pypi": ("the source package", lambda: self._from_package(pin)),
        }
        choice = os.environ.get("MTPFARM_SOURCE")
        if not choice:
            return list(known.values())
        if choice in known:
            return [known[choice]]
        clone = Path(choice).expanduser().resolve()
        if not clone.is_dir():
            raise UsageError(f"MTPFARM_SOURCE is '{choice}'. Give git, pypi or a clone's folder.")
        return [(str(clone), lambda: self._take(str(clone), pin.commit))]

    def _from_remote(self, url: str, commit: str) -> None:
        try:
            git_bytes(self.path, "ls-remote", "--", url, "HEAD", remote=True, timeout=REACH_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise SourceError(f"no answer in {REACH_SECONDS} s") from error
        self._take(url, commit)

    def _from_package(self, pin: Pin) -> None:
        from mtpfarm.source import package  # slow to import

        if pin.source_package is None:
            raise SourceError("the matrix names none for this pin")
        with files.scratch(self.path.with_name("source.download")) as scratch:
            self._take(str(package.as_repository(pin.source_package, scratch)), pin.commit)

    def _take(self, url: str, commit: str) -> None:
        settings = (
            "http.lowSpeedLimit=1",
            "http.lowSpeedTime=60",
            "protocol.version=2",
            "gc.auto=0",
        )
        try:
            git_bytes(
                self.path,
                *(word for setting in settings for word in ("-c", setting)),
                *("fetch", "--quiet", "--no-tags", "--depth=1", "--", url),
                f"{commit}:{_reference(commit)}",
                remote=True,
            )
        except GitError as error:
            if "not our ref" in str(error):
                raise SourceError("it has no such commit") from error
            raise

    @contextmanager
    def index(self, tree: str) -> Iterator[InIndex]:
        """Yield git, working on a throwaway index that starts as `tree`."""
        with tempfile.TemporaryDirectory(prefix="index-", dir=self.path) as folder:

            def in_index(*arguments: str | Path) -> str:
                return git(self.path, *arguments, env={"GIT_INDEX_FILE": f"{folder}/index"})

            in_index("read-tree", tree)
            yield in_index

    def content_id(self, tree: str, paths: Sequence[str] = ()) -> str:
        """Changes with the content of these paths, or of the whole tree, and with nothing else."""
        return files.digest(git(self.path, "ls-tree", tree, "--", *paths))

    def changed_files(self, old: str, new: str, paths: Sequence[str] = ()) -> list[str]:
        return git(self.path, "diff-tree", "-r", "--name-only", old, new, "--", *paths).splitlines()

    def has_file(self, tree: str, path: str) -> bool:
        return bool(git(self.path, "ls-tree", tree, "--", path))

    def read(self, tree: str, path: str) -> bytes:
        return git_bytes(self.path, "cat-file", "blob", f"{tree}:{path}")

    def with_file(self, tree: str, path: str, content: bytes) -> str:
        """A tree like `tree`, in which `path` has this content."""
        with self.index(tree) as in_index, tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "content")
            file.write_bytes(content)
            blob = in_index("hash-object", "-w", "--no-filters", file)
            in_index("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}")
            return in_index("write-tree")

    def export(self, tree: str, folder: Path, subfolder: str = "") -> None:
        """Write the tree's files, or those of one subfolder, to their places below `folder`."""
        destination = folder / subfolder
        destination.mkdir(parents=True, exist_ok=True)
        with self.index(f"{tree}:{subfolder}") as in_index:
            in_index("--work-tree", destination, "checkout-index", "--all")


def _reference(commit: str) -> str:
    return f"refs/pins/{commit}"
