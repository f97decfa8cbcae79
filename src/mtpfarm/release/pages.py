"""What people read: a release's notes, and a store's download page."""

from pathlib import Path

import jinja2

from mtpfarm.release.index import LATEST, SIGNATURE, SUMS, Archive, Index, Release
from mtpfarm.stores.base import Frontage

_PLATFORMS = {
    "linux-x64": "Linux on x86-64",
    "linux-arm64": "Linux on arm64",
    "macos-arm64": "macOS on Apple silicon",
    "win-x64": "Windows on x86-64",
}


def suits(archive: Archive) -> str:
    """The machine that it is for."""
    gpu, platform = archive.gpu, _PLATFORMS.get(archive.platform, archive.platform)
    if gpu is None:
        return f"{platform}, with no GPU"
    if gpu.api == "cuda":
        cards = ", ".join(map(capability, gpu.archs)) + (", or newer" if gpu.ptx else "")
        return f"{platform}, with an NVIDIA GPU of compute capability {cards}"
    if gpu.api == "hip":
        return f"{platform}, with an AMD GPU: {', '.join(gpu.archs)}"
    return f"{platform}, with any GPU that has Vulkan" if gpu.api == "vulkan" else platform


def capability(arch: str) -> str:
    digits = arch.rstrip("af")
    return f"{digits[:-1]}.{digits[-1]}"


def needs(archive: Archive) -> str:
    gpu = archive.gpu
    least = {
        "glibc": archive.glibc,
        "macOS": archive.macos,
        "Windows": archive.windows,
        "driver": gpu and gpu.least_driver,
    }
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
    templates.filters |= {"suits": suits, "needs": needs, "size": _size}
    return templates.get_template(template).render(sums=SUMS, signature=SIGNATURE, **values)


def notes(release: Release, upstream: str, patches: list[str]) -> str:
    return _render("notes.md.j2", release=release, upstream=upstream, patches=patches)


def frontage(index: Index, public_key: str) -> Frontage:
    latest = index.channels.get(LATEST)
    releases = index.releases[::-1]
    page = _render("page.html.j2", releases=releases, latest=latest, public_key=public_key)
    # A channel whose releases were all withdrawn is left empty.
    channels = {
        f"channels/{name}": f"{index.channels[name]}\n".encode() if name in index.channels else b""
        for name in (*(release.pin for release in index.releases), LATEST)
    }
    return Frontage(
        latest=latest,
        withdrawn=frozenset(each.tag for each in index.releases if each.yanked is not None),
        pages={"index.html": page.encode(), **channels},
    )
