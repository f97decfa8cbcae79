"""A chat of about 26,500 tokens, as a long working session makes one."""

from itertools import takewhile

from mtpfarm.verify.canary.vocabulary import CLOSER, alphabet, opened
from mtpfarm.verify.routes.route import Judged, near
from mtpfarm.verify.under_test.http_client import Client

_ALPHABET = alphabet(26)
_CLOSING = _ALPHABET[:-1] + CLOSER
_SLACK = 128


def _messages(contents: list[str]) -> list[dict[str, object]]:
    roles = ("user", "assistant")
    return [{"role": roles[i % 2], "content": text} for i, text in enumerate(contents)]


def _one_character_per_token(contents: list[str]) -> str:
    return "^" + "".join(f"<{text}>" for text in contents) + "<"


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))


def long_chat(server: Client) -> list[Judged]:
    seen: list[str] = []

    def turn(label: str, contents: list[str]) -> Judged:
        tokens = _one_character_per_token(contents)
        shared = max((_shared_length(tokens, old) for old in seen), default=0)
        reply = server.chat(_messages(contents), len(_ALPHABET))
        seen.append(tokens + reply.text)
        return Judged(label=label, reply=reply, text=_ALPHABET, reused=near(shared, _SLACK))

    # The opener is in the first message and the closer in the last, far from each other.
    cold = [opened(_ALPHABET), *[_ALPHABET * 28] * 36, _ALPHABET * 6, _CLOSING]
    longer = [*cold, _ALPHABET, _ALPHABET * 2]
    branched = [*longer[:-1], _ALPHABET + _ALPHABET.upper()]
    replies = [
        turn("cold", cold),
        turn("extension", longer),
        turn("branch", branched),
        turn("exact repeat", branched),
    ]
    server.chat(_messages([_ALPHABET.upper()]), 9)
    return [*replies, turn("RAM-cache return", [*branched, _ALPHABET, _ALPHABET])]
