from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.formats.report import Request
from mtpfarm.verify.canary.kinds import KINDS
from mtpfarm.verify.search import generator, prompts
from mtpfarm.verify.search.seeds import FIXED_SEEDS
from mtpfarm.verify.search.steps import AtOnce, SlotAction, completions_of, requests_of

seeds = st.integers(0, 10**9)


def sequence_of(seed):
    return generator.sequence_of(seed, prompts.wired_reply)


@given(seeds)
def test_a_seed_always_gives_the_same_sequence(seed):
    assert sequence_of(seed) == sequence_of(seed) != sequence_of(seed + 1)


@given(seeds)
def test_each_request_is_one_that_a_fresh_server_accepts(seed):
    sequence = sequence_of(seed)
    setup = sequence.setup
    for step in sequence.steps:
        for each in completions_of(step):
            assert each.prompt
            assert each.most_tokens < setup.context
            assert max(each.copies, (each.slot or 0) + 1) <= setup.slots
            assert setup.images or not prompts.has_image(each.prompt)


@given(seeds)
def test_its_requests_read_back_from_a_report(seed):
    sequence = sequence_of(seed)
    for request in (each for step in sequence.steps for each in requests_of(step, sequence.setup)):
        assert Request.model_validate_json(request.model_dump_json()) == request


def moves_of(step):
    if isinstance(step, SlotAction):
        yield step.action
    if isinstance(step, AtOnce):
        yield "one request" if step.is_one_request else "several clients"
    for each in completions_of(step):
        shown = {
            "copies": each.copies > 1,
            "one token": each.length == 1,
            "stop": each.stop,
            "hang up": each.hang_up_after,
            "slot": each.slot is not None,
            "no cache": not each.cache_prompt,
            "image": prompts.has_image(each.prompt),
        }
        yield from (name for name, is_shown in shown.items() if is_shown)


def test_the_fixed_seeds_make_every_move_many_times():
    steps = (step for seed in FIXED_SEEDS for step in sequence_of(seed).steps)
    counts = Counter(move for step in steps for move in moves_of(step))
    assert (len(counts), min(counts.values()) >= 10) == (12, True), counts


def test_the_fixed_seeds_try_every_model_with_and_without_its_drafter():
    setups = [generator.setup_of(seed) for seed in FIXED_SEEDS]
    assert len({(each.kind, each.drafter) for each in setups}) == 2 * len(KINDS)
    assert len({(each.kind, each.random_weights) for each in setups}) == 2 * len(KINDS)
    for flag in ("unified", "swa_full", "cache_ram", "checkpoints", "caches_idle_slots", "batches"):
        assert len({getattr(each, flag) for each in setups}) > 1
