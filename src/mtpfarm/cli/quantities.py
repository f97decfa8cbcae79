"""Sizes and ages, as people type and read them."""

import re

from mtpfarm.errors import UsageError

_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}
_NUMBER = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?"


def size(typed: str) -> int:
    if typed == "0":
        return 0
    if not (found := re.fullmatch(rf"{_NUMBER}([kmgt])(?:i?b)?", typed.lower())):
        raise UsageError(f"'{typed}' is not a size. Give one such as 500M or 10G, or 0.")
    return round(float(found[1]) * _BYTES[found[2]])


def age(typed: str) -> float:
    if not (found := re.fullmatch(rf"{_NUMBER}([hdw])", typed.lower())):
        raise UsageError(f"'{typed}' is not an age. Give one such as 12h, 30d or 4w.")
    return float(found[1]) * _SECONDS[found[2]]


def readable(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
