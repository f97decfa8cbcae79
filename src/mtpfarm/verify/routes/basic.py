"""The eight basic routes.

Lengths are such that a stale row is of another letter than the right one. Where a prefix is
reused, the opener is early in it and the closer is new, so a lost draft cache shows too.
"""

from mtpfarm.verify.canary.vocabulary import CLOSER, alphabet, closed, opened
from mtpfarm.verify.routes.route import Judged, Script, ask, judged, near
from mtpfarm.verify.under_test.http_client import Client

# Longer than a sliding window and a batch together, so that its start slides out.
OPEN = opened(alphabet(880))
WHOLE = closed(OPEN)
# It ends on the same letter, and is for a device that takes a minute over the long one.
SHORT_OPEN = opened(alphabet(880 - 30 * 26))
OTHER = alphabet(57).upper()


def converse(server: Client, opening: str = OPEN) -> str:
    """Start the conversation that `extend` goes on with."""
    return opening + server.complete(opening).text


def extend(server: Client, conversation: str) -> list[Judged]:
    return ask(server, closed(conversation), shared=conversation)


def cold(server: Client, opening: str = OPEN) -> list[Judged]:
    return ask(server, closed(opening))


def extension(server: Client, opening: str = OPEN) -> list[Judged]:
    return extend(server, converse(server, opening))


def branch(server: Client, opening: str = OPEN) -> list[Judged]:
    server.complete(closed(opening))
    shared = closed(opening)[:-3]
    return ask(server, shared + "XY" + CLOSER, shared)


def exact_repeat(server: Client, opening: str = OPEN) -> list[Judged]:
    server.complete(closed(opening))
    return ask(server, closed(opening), shared=closed(opening))


def slot_file(server: Client, opening: str = OPEN) -> list[Judged]:
    conversation = converse(server, opening)
    server.slot("save")
    server.complete(OTHER)
    server.slot("restore")
    return extend(server, conversation)


def ram_cache_return(server: Client, opening: str = OPEN) -> list[Judged]:
    conversation = converse(server, opening)
    server.complete(OTHER)
    return extend(server, conversation)


def slot_reuse(server: Client, opening: str = OPEN) -> list[Judged]:
    server.complete(closed(opening))
    # An attention-only model may keep BOS.
    return [judged(OTHER, server.complete(OTHER), range(2))]


def slot_copy(server: Client, opening: str = OPEN) -> list[Judged]:
    replies = server.complete_twice(closed(opening))
    return [
        judged(closed(opening), reply, near(0), f"completion {i}")
        for i, reply in enumerate(replies, 1)
    ]


NO_RAM_CACHE = ("--cache-ram", "0")

SCRIPTS = {
    "cold": Script(cold),
    "extension": Script(extension),
    "branch": Script(branch),
    "exact repeat": Script(exact_repeat),
    "slot file": Script(slot_file, NO_RAM_CACHE),
    "RAM-cache return": Script(ram_cache_return, ("--cache-ram", "64")),
    "slot reuse": Script(slot_reuse, NO_RAM_CACHE),
    "slot copy": Script(slot_copy, ("-np", "2")),
}
