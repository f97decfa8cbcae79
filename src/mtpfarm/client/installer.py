"""From a store to a working server. Until the last step, the previous install is untouched.

<prefix>/current        a link to one of the versions
<prefix>/versions/...   the current install, and the one before it

On Windows, `current` is the folder itself, and `versions` holds the one before it.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from mtpfarm import files, systems
from mtpfarm.client.choice import Choice
from mtpfarm.errors import StoreError, UntrustedError, UsageError
from mtpfarm.events import Reporter
from mtpfarm.formats import keys, packing
from mtpfarm.formats.index import INDEX, LATEST, SIGNATURE, SUMS, Index, Release
from mtpfarm.stores import transfer
from mtpfarm.stores.base import Source
from mtpfarm.suggestions import suggestion
from mtpfarm.systems import installs


def find_release(
    source: Source, trusted: Sequence[keys.PublicKey], tag: str | None, reporter: Reporter
) -> Release:
    """`tag` may be a channel."""
    if (found := source.read(INDEX)) is None:
        raise StoreError(f"{source} has no {INDEX}, so no release. Check the address.")
    index = Index.checked(found.content, trusted)
    wanted = tag or LATEST
    if (release := index.find(index.channels.get(wanted, wanted))) is None:
        if not index.channels:
            raise UsageError(
                f"Every release of {source} is withdrawn. --tag takes one all the same."
            )
        known = [*index.channels, *(each.tag for each in reversed(index.releases))]
        raise UsageError(f"{source} has no release '{wanted}'. {suggestion(wanted, known)}")
    if release.yanked is not None:
        reporter.note(f"warning: {release.tag} was withdrawn: {release.yanked}")
    return release


def install(
    source: Source,
    release: Release,
    choice: Choice,
    prefix: Path,
    try_out: Callable[[Path], None],
    reporter: Reporter,
) -> Path:
    """`try_out` gets the unpacked folder, and raises if its server does not work."""
    archive, system = choice.archive, systems.of(choice.archive.platform)
    system.require_ours(prefix)
    names = archive.downloads if choice.with_companion else [archive.name]
    with (
        files.locked(prefix / ".install", "install", reporter),
        files.scratch(prefix / ".install") as scratch,
    ):
        # The signed index holds the hash of each, the sums and their signature included.
        for name in (SUMS, SIGNATURE, *names):
            if not transfer.arrives_intact(source, release, name, reporter, scratch / name):
                raise UntrustedError(
                    f"{name} from {source} is not the file that was signed. Nothing was unpacked."
                )
        with reporter.step("unpack"):
            folder = packing.unpack(scratch / archive.name, scratch / "archive")
            for name in names[1:]:
                packing.unpack_over(scratch / name, folder, scratch / "companion")
        with reporter.step("start the new server"):
            try_out(folder)
        system.switch(folder, prefix, release.tag, scratch)
    return prefix / installs.CURRENT
