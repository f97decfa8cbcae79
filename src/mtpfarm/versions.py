"""Versions of systems, drivers and libraries."""

from packaging.version import InvalidVersion, Version


def at_least(version: str | None, least: str | None) -> bool:
    """No `least` asks for nothing. If either is no version, the answer is no."""
    try:
        return least is None or Version(version or "") >= Version(least)
    except InvalidVersion:
        return False


def ordered(version: str | None) -> Version:
    """For sorting. What is no version comes first."""
    return Version(version) if version and at_least(version, "0") else Version("0")
