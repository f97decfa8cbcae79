from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.verify.search import shrinking
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import AtOnce, Completion, Sequence, SlotAction

BUSY = Setup(kind="hybrid", drafter=True, slots=3, unified=True, cache_ram=1, batches=(32, 16))
LAST = Completion("last")


@given(st.integers(0, 13), st.integers(0, 13))
def test_only_the_steps_and_flags_that_matter_are_left(first, second):
    steps = [Completion("x" * (index + 1), stop="y") for index in range(13)]
    steps.insert(max(first, second), SlotAction("restore", 1))
    steps.insert(min(first, second), AtOnce((Completion("a"), Completion("b", copies=2, slot=2))))

    def fails(sequence):
        return sequence.setup.unified and all(
            word in repr(sequence.steps) for word in ("copies=2", "restore")
        )

    shrunk = shrinking.shrink(Sequence(BUSY, (*steps, LAST)), fails)
    assert shrunk.steps == (Completion("b", copies=2), SlotAction("restore", 1), LAST)
    assert shrunk.setup == Setup(kind="hybrid", slots=3, unified=True)


def test_it_gives_up_after_its_tries_and_keeps_what_fails():
    sequence = Sequence(BUSY, tuple(Completion("x" * length) for length in range(1, 300)))
    tried = []
    assert shrinking.shrink(sequence, lambda each: bool(tried.append(each))) == sequence
    assert len(set(tried)) == len(tried) == shrinking.MOST_TRIES
