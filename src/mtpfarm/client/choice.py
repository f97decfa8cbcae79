"""The archive of a release that suits a machine best, and why."""

from dataclasses import dataclass

from packaging.version import Version

from mtpfarm import systems
from mtpfarm.backends import BACKENDS
from mtpfarm.backends.base import Backend
from mtpfarm.client.host import Host
from mtpfarm.errors import UsageError
from mtpfarm.formats.index import Archive, Release
from mtpfarm.suggestions import suggestion
from mtpfarm.versions import at_least, ordered


@dataclass(frozen=True)
class Choice:
    archive: Archive
    with_companion: bool
    reasons: list[str]


def choose(release: Release, host: Host, variant: str | None) -> Choice:
    for_the_platform = (each for each in release.archives if each.platform == host.platform)
    candidates = sorted(for_the_platform, key=_rank, reverse=True)
    if not candidates:
        raise UsageError(f"{release.tag} has no archive for {host.platform}.")
    if variant is not None:
        variants = {archive.variant: archive for archive in candidates}
        if (archive := variants.get(variant)) is None:
            known = suggestion(variant, variants)
            raise UsageError(f"{release.tag} has no '{variant}' for {host.platform}. {known}")
        obstacle = _obstacle(archive, host)
        reason = f"{variant}: it was asked for" + (f", although {obstacle}" if obstacle else "")
        return _with_runtime(archive, host, [reason])
    reasons = []
    for archive in candidates:
        if obstacle := _obstacle(archive, host):
            reasons.append(f"not {archive.variant}: {obstacle}")
        else:
            reasons.append(f"{archive.variant}: {_match(archive, host)}")
            return _with_runtime(archive, host, reasons)
    raise UsageError(
        f"No archive of {release.tag} suits this machine. --variant takes one all the same."
        + "".join(f"\n  {reason}" for reason in reasons)
    )


def _backend(archive: Archive) -> Backend | None:
    return BACKENDS.get(archive.gpu.api) if archive.gpu else None


def _rank(archive: Archive) -> tuple[int, Version]:
    """By its backend's `speed`, and then the newest runtime. An unknown API comes last."""
    if archive.gpu and (backend := _backend(archive)):
        return backend.speed, ordered(archive.gpu.runtime_version)
    return -bool(archive.gpu), ordered(None)


def _obstacle(archive: Archive, host: Host) -> str | None:
    system, backend = systems.of(archive.platform), _backend(archive)
    if not at_least(host.version, least := systems.limited_by(archive).get(system)):
        return (
            f"it needs {system.limit_title} {least}, and this machine has {host.version or 'none'}"
        )
    if (
        archive.gpu
        and backend
        and (obstacle := backend.obstacle(archive.gpu, host.drivers.get(backend.api)))
    ):
        return obstacle
    if missing := [name for name in archive.host_libraries if name not in host.libraries]:
        return f"this machine lacks {', '.join(missing)}"
    return None


def _match(archive: Archive, host: Host) -> str:
    backend = _backend(archive)
    found = backend and (driver := host.drivers.get(backend.api)) and backend.describe(driver)
    return f"this is {host.platform}" + (f", with {found}" if found else "")


def _with_runtime(archive: Archive, host: Host, reasons: list[str]) -> Choice:
    if archive.companion is None or archive.gpu is None:
        return Choice(archive, False, reasons)
    runtime = f"{archive.gpu.runtime} {archive.gpu.runtime_version}"
    if not systems.of(archive.platform).names_tell_versions:
        return Choice(archive, True, [*reasons, f"with the runtime archive, {runtime}"])
    versions = (
        host.libraries.get(name, "").partition(".so.")[2] for name in archive.companion_libraries
    )
    if all(at_least(version, archive.gpu.runtime_version) for version in versions):
        return Choice(archive, False, [*reasons, f"no runtime archive: this machine has {runtime}"])
    return Choice(
        archive, True, [*reasons, f"with the runtime archive: this machine lacks {runtime}"]
    )
