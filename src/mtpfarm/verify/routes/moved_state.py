"""Routes on which one conversation's state can end up under another's tokens."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.routes.route import Route
from mtpfarm.verify.routes.written import Texts, Written
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import AtOnce, Completion, SlotAction, Step


def _after_an_unused_copy(texts: Texts, *, through_file: bool) -> Iterator[Step]:
    """No decode follows the copy into slot 1, until the first chat is back in that slot."""
    first = Completion(texts.new(200), slot=1)
    yield first
    # Another request sends the idle slot to the RAM cache.
    yield SlotAction("save", 1) if through_file else Completion(texts.new(30), slot=0)
    yield Completion(texts.new(300), 1, copies=2, slot=0)
    if through_file:
        yield SlotAction("restore", 1)
    yield texts.going_on(first)


def _request_for_a_busy_slot(texts: Texts) -> Iterator[Step]:
    first = Completion(texts.new(200))
    yield first
    waiting = Completion(texts.more(texts.answered(first), 10), slot=0)
    yield AtOnce((Completion(texts.new(20), 600, slot=0), waiting))


def _checkpoint_ends_at_the_branch(texts: Texts) -> Iterator[Step]:
    """There are checkpoints after 95 and 96 tokens, and the 96th changes."""
    prompt = texts.new(100)
    branch = texts.branch(prompt, 95, 60)
    yield from map(Completion, (prompt[:-1], prompt, branch, texts.branch(branch, 97, 2)))


def _repeat_after_one_token(texts: Texts) -> Iterator[Step]:
    prompt = texts.new(100)
    yield from (Completion(prompt, 1), Completion(prompt, least_cached=len(prompt)))


def _return_from_ram(texts: Texts) -> Iterator[Step]:
    first = Completion(texts.new(200), slot=0)
    yield from (first, Completion(texts.new(60), slot=0), texts.going_on(first))


def _return_from_a_file(texts: Texts) -> Iterator[Step]:
    """It names each slot, or the chat could go on where it never left."""
    first = Completion(texts.new(200), slot=0)
    yield from (first, SlotAction("save"), Completion(texts.new(60), slot=0))
    yield from (SlotAction("restore", 1), replace(texts.going_on(first), slot=1))


def _copy(texts: Texts) -> Iterator[Step]:
    yield Completion(texts.new(200), copies=2)


def _two_at_once(_: Texts) -> Iterator[Step]:
    """Their next letters differ, so a draft that goes to the other slot is rejected."""
    yield AtOnce((Completion(alphabet(30)), Completion(alphabet(47))))


def _branch(texts: Texts) -> Iterator[Step]:
    prompt = texts.new(200)
    yield from (Completion(prompt), Completion(texts.branch(prompt, 150, 10), least_cached=149))


def _random(kind: str) -> Setup:
    return Setup(kind=kind, random_weights=True, slots=2)


_MOVED = {
    **{
        f"unused copy, {kind}, from {source}": Written(
            _random(kind), partial(_after_an_unused_copy, through_file=source == "a file")
        )
        for kind in ("attention-only", "hybrid", "chained-heads")
        for source in ("RAM", "a file")
    },
    "request for a busy slot": Written(
        Setup(kind="attention-only", random_weights=True), _request_for_a_busy_slot
    ),
    "checkpoint ends at the branch": Written(
        Setup(kind="hybrid", random_weights=True, batches=(256, 32)), _checkpoint_ends_at_the_branch
    ),
    "repeat after one token": Written(
        Setup(kind="attention-only", drafter=True), _repeat_after_one_token
    ),
}
_EAGLE3 = {
    "RAM-cache return": _return_from_ram,
    "slot file": _return_from_a_file,
    "slot copy": _copy,
    "branch": _branch,
    "two at once": _two_at_once,
}
ROUTES = [
    *(Route("moved state", name, run) for name, run in _MOVED.items()),
    *(
        Route("EAGLE3", name, Written(Setup(kind="eagle3", drafter=True, slots=2), steps))
        for name, steps in _EAGLE3.items()
    ),
]
