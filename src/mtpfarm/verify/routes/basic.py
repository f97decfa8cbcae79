"""The eight basic routes.

Lengths are such that a stale row is of another letter than the right one. Where a prefix is
reused, the opener is early in it and the closer is new, so a lost draft cache shows too.
"""

from mtpfarm.verify.canary.vocabulary import CLOSER, alphabet, closed, opened
from mtpfarm.verify.client import Client
from mtpfarm.verify.routes.route import Judged, Script, ask, judged, near

# Longer than a sliding window and a batch together, so that its start slides out.
OPEN = opened(alphabet(880))
WHOLE = closed(OPEN)
OTHER = alphabet(57).upper()


def converse(server: Client) -> str:
    """Start the conversation that `extend` goes on with."""
    return OPEN + server.complete(OPEN).text


def extend(server: Client, conversation: str) -> list[Judged]:
    return ask(server, closed(conversation), shared=conversation)


def cold(server: Client) -> list[Judged]:
    return ask(server, WHOLE)


def extension(server: Client) -> list[Judged]:
    return extend(server, converse(server))


def branch(server: Client) -> list[Judged]:
    server.complete(WHOLE)
    shared = WHOLE[:-3]
    return ask(server, shared + "XY" + CLOSER, shared)


def exact_repeat(server: Client) -> list[Judged]:
    server.complete(WHOLE)
    return ask(server, WHOLE, shared=WHOLE)


def slot_file(server: Client) -> list[Judged]:
    conversation = converse(server)
    server.slot("save")
    server.complete(OTHER)
    server.slot("restore")
    return extend(server, conversation)


def ram_cache_return(server: Client) -> list[Judged]:
    conversation = converse(server)
    server.complete(OTHER)
    return extend(server, conversation)


def slot_reuse(server: Client) -> list[Judged]:
    server.complete(WHOLE)
    # An attention-only model may keep BOS.
    return [judged(OTHER, server.complete(OTHER), range(2))]


def slot_copy(server: Client) -> list[Judged]:
    replies = server.complete_twice(WHOLE)
    return [judged(WHOLE, reply, near(0), f"completion {i}") for i, reply in enumerate(replies, 1)]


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
