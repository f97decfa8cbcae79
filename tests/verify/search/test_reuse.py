from dataclasses import replace

import pytest

from mtpfarm.verify.search.reuse import ReuseRule
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import Completion, SlotAction
from mtpfarm.verify.under_test.http_client import Reply

FIRST, OTHER = Completion("a" * 199, 3), Completion("b" * 199, 3)
EXTENSION = Completion(FIRST.prompt + "xyz" + "c" * 9)
HYBRID = Setup(kind="hybrid")


def rule_after(setup, *completions):
    rule = ReuseRule(setup)
    counts = {"prompt_tokens": 0, "cached": 0, "drafted": 0, "accepted": 0, "prompt_seconds": 0}
    for each in completions:
        rule.answered(each, [Reply(text="xyz", tokens=(), slot=each.slot or 0, **counts)])
    return rule


def branch(shared):
    return Completion(FIRST.prompt[: shared - 1] + "c" * 9)


@pytest.mark.parametrize(
    ("setup", "completion", "least"),
    [
        (HYBRID, EXTENSION, 201),
        (HYBRID, replace(EXTENSION, cache_prompt=False), 0),
        (HYBRID, branch(198), 195),
        (HYBRID, branch(150), 0),
        (replace(HYBRID, checkpoints=0), branch(198), 0),
        (Setup(kind="attention-only"), branch(150), 149),
        (Setup(kind="sliding-window"), branch(150), 0),
        (Setup(kind="sliding-window", swa_full=True), branch(150), 149),
    ],
)
def test_what_a_slot_must_give(setup, completion, least):
    assert rule_after(setup, FIRST).least_cached(completion, 0) == least


@pytest.mark.parametrize(("cache_ram", "least"), [(None, 201), (0, 0), (1, 0)])
def test_only_an_ample_ram_cache_must_give_a_chat_back(cache_ram, least):
    rule = rule_after(replace(HYBRID, cache_ram=cache_ram), FIRST, OTHER)
    assert rule.least_cached(EXTENSION, 0) == least


def test_a_file_must_give_what_was_saved_and_an_erased_slot_nothing():
    rule = rule_after(replace(HYBRID, cache_ram=0), FIRST)
    assert rule.may_refuse(SlotAction("restore"))
    seen = []
    for action in ("save", "erase", "restore"):
        rule.acted(SlotAction(action), accepted=True)
        seen.append(rule.least_cached(EXTENSION, 0))
    assert (seen, rule.may_refuse(SlotAction("restore"))) == ([201, 0, 201], False)


def test_nothing_is_due_where_timing_decided():
    rule = rule_after(HYBRID, FIRST)
    rule.lost_track([OTHER])
    assert rule.least_cached(EXTENSION, 0) == 0
