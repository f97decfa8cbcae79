"""What people read: a release's notes, and a store's download page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from mtpfarm import systems
from mtpfarm.backends import BACKENDS
from mtpfarm.formats.index import LATEST, SIGNATURE, SUMS, Archive, Index, Release
from mtpfarm.release import clients
from mtpfarm.stores.base import PublicAddress, PublicPages

OLDER = "all-releases.html"
_MOST_SHOWN = 20


def suits(archive: Archive) -> str:
    """The machine that it is for."""
    known = systems.PLATFORMS.get(archive.platform)
    platform, gpu = known.title if known else archive.platform, archive.gpu
    if gpu is None:
        return f"{platform}, with no GPU"
    audience = BACKENDS[gpu.api].audience(gpu) if gpu.api in BACKENDS else None
    return f"{platform}, with {audience}" if audience else platform


def needs(archive: Archive) -> str:
    gpu = archive.gpu
    least = {system.limit_title: version for system, version in systems.limited_by(archive).items()}
    least["driver"] = (gpu and gpu.least_driver) or ""
    found = [f"{name} {version} or later" for name, version in least.items() if version]
    if gpu and gpu.runtime and not archive.companion:
        found.append(f"{gpu.runtime} {gpu.runtime_version}")
    return ", ".join(found)


def _size(count: int) -> str:
    return f"{count / 2**20:,.0f} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"


def _render(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"suits": suits, "needs": needs, "size": _size, "system": systems.of}
    return templates.get_template(template).render(sums=SUMS, signature=SIGNATURE, **values)


def notes(
    release: Release,
    upstream: str,
    patches: list[str],
    changes: Mapping[str, Sequence[str]] | None = None,
    address: PublicAddress | None = None,
) -> str:
    """`changes` are by the tag that they are since."""
    values = {"release": release, "upstream": upstream, "patches": patches}
    channel = None if release.default_pin else release.pin
    lines = clients.one_lines(address, channel) if address else {}
    return _render("notes.md.j2", changes=changes or {}, one_lines=lines, **values)


def public_pages(index: Index, public_key: str) -> PublicPages:
    latest = index.channels.get(LATEST)
    releases = index.releases[::-1]
    current = set(index.channels.values())
    shown = [each for at, each in enumerate(releases) if at < _MOST_SHOWN or each.tag in current]
    older = {OLDER: _render("older.html.j2", releases=releases)} if shown != list(releases) else {}
    address = clients.served_at(index.url)
    scripts = clients.scripts(index, address, public_key) if address else {}
    page = _render(
        "page.html.j2",
        releases=shown,
        latest=latest,
        public_key=public_key,
        older=older and OLDER,
        one_lines=clients.one_lines(address) if address and index.client_releases() else {},
    )
    # A channel whose releases were all withdrawn is left empty.
    channels = {
        f"channels/{name}": f"{index.channels[name]}\n".encode() if name in index.channels else b""
        for name in (*(release.pin for release in index.releases), LATEST)
    }
    return PublicPages(
        latest=latest,
        withdrawn=frozenset(each.tag for each in index.releases if each.yanked is not None),
        pages={
            **scripts,
            **{name: text.encode() for name, text in (older | {"index.html": page}).items()},
            **channels,
        },
    )
