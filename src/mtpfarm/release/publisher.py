"""Change a store so that its readers see a whole release or none, whenever we are stopped.

The order is: claim the tag, upload, read back, reveal, write the index, update the public pages.
Each step can be repeated, and looks at the store before it acts.
"""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from mtpfarm.errors import StoreError, TagTakenError, UsageError
from mtpfarm.events import Reporter
from mtpfarm.formats import keys
from mtpfarm.formats.index import INDEX, Index, Release
from mtpfarm.release import pages
from mtpfarm.release.contents import CLAIM, NOTES, Contents
from mtpfarm.stores import transfer
from mtpfarm.stores.base import PublicPages, Store
from mtpfarm.suggestions import suggestion

_MOST_RACES = 20
_RAISE_THE_REVISION = "Raise the pin's `revision` in the matrix, and build again."


@dataclass(frozen=True)
class Publisher:
    store: Store
    key: keys.SecretKey
    reporter: Reporter
    former_keys: Sequence[keys.PublicKey] = ()
    """Others that may have signed the index. What no trusted key signed is never signed anew."""

    def is_published(self, release: Release) -> bool:
        """Raises if its tag stands for other archives."""
        return _holds(self._index()[0], release)

    def publish(self, contents: Contents) -> bool:
        """False if these archives were released already."""
        release = contents.release
        if new := not self.is_published(release):
            self._put_files(contents)
        dated = release.model_copy(update={"published": datetime.now(UTC).replace(microsecond=0)})
        index = self._change(lambda old: old if _holds(old, release) else old.with_release(dated))
        held = index.find(release.tag) or release
        # Someone may have abandoned the tag while we wrote the index.
        if lost := sorted(held.files.keys() - self.store.names(release.tag)):
            if held.files != release.files:
                raise StoreError(
                    f"{self.store} has lost {', '.join(lost)} of {release.tag}. Publish from the "
                    "same dist/ and mtpfarm as at first, or `yank` it."
                )
            self.reporter.note(f"putting back {len(lost)} files that {self.store} has lost")
            self._put_files(contents)
            self.store.show(self._public_pages(index))
        if held.yanked is not None:
            self.reporter.note(f"{release.tag} was withdrawn, and stays so: {held.yanked}")
        return new

    def yank(self, tag: str, reason: str) -> Index:
        def withdrawn(index: Index) -> Index:
            if (release := index.find(tag)) is None:
                known = suggestion(tag, [each.tag for each in index.releases])
                raise UsageError(
                    f"{self.store} has no release {tag}. {known if index.releases else ''}"
                )
            if release.yanked is not None:
                return index
            return index.with_release(release.model_copy(update={"yanked": reason}))

        return self._change(withdrawn)

    def abandon(self, tag: str) -> bool:
        """False if there was nothing to clear."""
        if self._index()[0].find(tag):
            raise UsageError(f"{tag} is released, and a release stays. `yank` withdraws it.")
        return self.store.discard(tag)

    def _put_files(self, contents: Contents) -> None:
        self._claim(contents)
        self._upload(contents)
        self.store.reveal(contents.release.tag, contents.paths[NOTES].read_text(encoding="utf-8"))

    def _public_pages(self, index: Index) -> PublicPages:
        return pages.public_pages(index, keys.spelt(self.key.get_public_key()))

    def _claim(self, contents: Contents) -> None:
        """The claim lists every file's hash, so all who pass it upload the same bytes."""
        release, ours = contents.release, contents.paths[CLAIM].read_bytes()
        if (theirs := self.store.claim(release.tag, CLAIM, ours)) == ours:
            return
        try:
            same_archives = Release.model_validate_json(theirs).identity == release.identity
        except (ValidationError, KeyError):
            same_archives = False
        raise TagTakenError(
            f"An unfinished publish of {release.tag} holds other "
            f"{'reports, notes or wheel' if same_archives else 'archives'}. If it has stopped, "
            "clear it with `publish --abandon`. If it is running, let it finish"
            + ("." if same_archives else f". {_RAISE_THE_REVISION}")
        )

    def _upload(self, contents: Contents) -> None:
        release, tag = contents.release, contents.release.tag
        present = self.store.names(tag)
        for name, path in contents.paths.items():
            if name in present:
                if transfer.arrives_intact(self.store, release, name, self.reporter):
                    continue
                self.store.remove(tag, name)
            with transfer.reported(f"upload {name}", release.files[name].size, self.reporter):
                self.store.upload(tag, path)
            if not transfer.arrives_intact(self.store, release, name, self.reporter):
                raise StoreError(
                    f"{name} came back from {self.store} with other bytes, so nothing was "
                    "released. Publish again to replace it."
                )
        if lost := contents.paths.keys() - self.store.names(tag):
            raise StoreError(f"{self.store} has lost {', '.join(sorted(lost))}. Publish again.")

    def _index(self) -> tuple[Index, str | None]:
        if (found := self.store.read(INDEX)) is None:
            return Index(), None
        trusted = [self.key.get_public_key(), *self.former_keys]
        return Index.checked(found.content, trusted), found.version

    def _change(self, change: Callable[[Index], Index]) -> Index:
        """Until the store holds the change, and public pages made from its newest index."""
        shown = None
        for attempt in range(_MOST_RACES):
            index, version = self._index()
            changed = change(index)
            if changed != index:
                if not self.store.swap(INDEX, changed.signed_by(self.key), version):
                    time.sleep(random.uniform(0, 0.1 * attempt))
            elif index == shown:
                return index
            else:
                self.store.show(self._public_pages(index))
                shown = index
        raise StoreError(f"{self.store} does not take a new {INDEX}, or others keep changing it.")


def _holds(index: Index, release: Release) -> bool:
    if (held := index.find(release.tag)) is None:
        return False
    if held.identity != release.identity:
        names = held.identity.keys() | release.identity.keys()
        other = sorted(
            name for name in names if held.identity.get(name) != release.identity.get(name)
        )
        raise TagTakenError(
            f"{release.tag} is released already, and never changes. These differ: "
            f"{', '.join(other)}. {_RAISE_THE_REVISION}"
        )
    return True
