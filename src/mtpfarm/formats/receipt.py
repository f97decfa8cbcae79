"""The receipt: what a prefix holds, where each install came from, and what `update` follows."""

from pydantic import ConfigDict

from mtpfarm.formats.document import Document, OpenRecord

RECEIPT = "receipt.json"


class Install(OpenRecord):
    manifest: str
    """The SHA-256 of its manifest, by which its folder is found."""
    tag: str
    variant: str
    archive: str | None = None
    """Its SHA-256. This and what follows are unknown for an install from before receipts."""
    signed: bool | None = None
    level: str | None = None
    source: str | None = None
    channel: str | None = None
    """None if one release was asked for by its tag."""
    why: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    """Better variants of this release, which did not work here."""


class KnownSource(OpenRecord):
    keys: tuple[str, ...]
    releases: tuple[str, ...]
    """Every tag that its index has had. An index is refused if it lacks one of these."""
    yanked: tuple[str, ...]


class Receipt(Document):
    model_config = ConfigDict(extra="allow")

    installs: tuple[Install, ...]
    """The oldest first. It does not say which is current, so no kill can make it wrong."""
    sources: dict[str, KnownSource] = {}
    has_client: bool = False
    """The program in `bin/` is ours."""
