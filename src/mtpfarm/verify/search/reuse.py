"""A plain rule of the cache: the fewest tokens that a request must reuse.

It follows the slots by the ids in the replies, and claims nothing where timing, a full cache or
the pin decides. A request gets:

- from its slot, if it shares half of what that holds: the shared tokens where the model can go
  back to any token, and else all of a whole state or its checkpoint before the prompt's end;
- from an ample RAM cache: all of a state that it extends and no request has touched since.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mtpfarm.verify.search.prompts import has_image, shared_tokens, tokens_in
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import Completion, SlotAction
from mtpfarm.verify.under_test.http_client import Reply

# The server's own thresholds: to prefer a slot, to keep what it holds, and to take a cache entry.
_SIMILAR, _WORTH_KEEPING, _WORTH_LOADING = 0.1, 0.5, 0.25
_CHECKPOINT_BEFORE_END = 4
_REWIND = 1
"""The last shared token is decoded again, for its logits or for the carrier."""
_MARGIN = 2
"""Two images share a marker, and the server compares its ratios as floats."""


@dataclass(frozen=True, kw_only=True)
class _State:
    text: str | None
    """How it starts. None if that is not known."""
    most_tokens: int
    checkpoint: int = 0
    rewinds_anywhere: bool = False

    @property
    def is_exact(self) -> bool:
        return self.text is not None and tokens_in(self.text) == self.most_tokens

    def reusable(self, prompt: str) -> int:
        shared = shared_tokens(self.text or "", prompt)
        is_extended = self.is_exact and self.most_tokens == shared < tokens_in(prompt)
        if self.rewinds_anywhere or is_extended:
            return shared - _REWIND
        has_checkpoint = self.checkpoint <= min(shared, tokens_in(prompt) - 1)
        return max(0, self.checkpoint - _REWIND) if has_checkpoint else 0

    def may_go_past(self, other: "_State") -> bool:
        own, others = self.text or "", other.text or ""
        if self.is_exact:
            return own != others and own.startswith(others)
        return own.startswith(others) or others.startswith(own)


class ReuseRule:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._slots: dict[int, _State] = {}
        """An empty slot is not in it."""
        self._files: dict[str, _State | None] = {}
        self._surely_cached: set[_State] = set()
        self._ever_held: set[_State] = set()

    def least_cached(self, completion: Completion, slot: int) -> int:
        if not completion.cache_prompt:
            return 0
        prompt, held = completion.prompt, self._slots.get(slot)
        if held and self._stays(held, prompt):
            return held.reusable(prompt)
        if not self._looks_in_ram(held, completion):
            return 0
        found = [
            replace(state, checkpoint=0, rewinds_anywhere=False).reusable(prompt)
            for state in self._surely_cached
            if not any(other.may_go_past(state) for other in self._ever_held)
        ]
        return max(found, default=0)

    def answered(self, completion: Completion, replies: Sequence[Reply]) -> None:
        """The first reply is of the slot that keeps the prompt. The others are of its copies."""
        slot, *copies = (reply.slot or 0 for reply in replies)
        held = self._slots.get(slot)
        state = self._state_after(completion, replies[0], held)
        self._touch(completion.prompt)
        if held and self._looks_in_ram(held, completion):
            # Even so, this request may have taken it back at once.
            self._put_in_ram(held)
            self._touch(completion.prompt)
        for copy in copies:
            self._slots.pop(copy, None)
        others = {number: each for number, each in self._slots.items() if number != slot}
        if self._setup.caches_idle_slots and self._setup.cache_ram != 0:
            for each in others.values():
                self._put_in_ram(each)
            others = {} if self._setup.unified else others
        elif self.may_lack_room(slot, completion.most_tokens * len(replies)):
            others = {number: _forgotten(each) for number, each in others.items()}
        self._slots = others | {slot: state}
        self._ever_held.add(state)

    def lost_track(self, completions: Sequence[Completion]) -> None:
        """Timing has decided where these ran, and how far."""
        for each in completions:
            self._touch(each.prompt)
            self._ever_held.add(_State(text=each.prompt, most_tokens=each.most_tokens + 1))
        unknown = _State(text=None, most_tokens=max(each.most_tokens for each in self._ever_held))
        self._slots = dict.fromkeys(range(self._setup.slots), unknown)

    def may_refuse(self, action: SlotAction) -> bool:
        if action.action != "restore":
            return False
        if action.file not in self._files:
            return True
        saved = self._files[action.file]
        return saved is not None and self.may_lack_room(action.slot, saved.most_tokens)

    def acted(self, action: SlotAction, *, accepted: bool) -> None:
        if action.action == "save":
            self._files[action.file] = self._slots.get(action.slot)
            return
        self._slots.pop(action.slot, None)
        if action.action == "restore" and accepted and (saved := self._files.get(action.file)):
            # A file holds only a window, and not every pin puts checkpoints in it.
            anywhere = saved.rewinds_anywhere and not self._setup.traits.has_window
            self._slots[action.slot] = replace(saved, checkpoint=0, rewinds_anywhere=anywhere)

    def may_lack_room(self, slot: int, tokens: int) -> bool:
        others = sum(each.most_tokens for number, each in self._slots.items() if number != slot)
        # A draft takes cells too, until it is verified.
        for_drafts = self._setup.context if self._setup.ngrams else 4 * self._setup.slots
        return self._setup.unified and others + tokens + for_drafts > self._setup.context

    def _stays(self, held: _State, prompt: str) -> bool:
        shared = shared_tokens(held.text or "", prompt) - _MARGIN
        return shared > max(_SIMILAR * tokens_in(prompt), _WORTH_KEEPING * held.most_tokens)

    def _looks_in_ram(self, held: _State | None, completion: Completion) -> bool:
        if held is None:
            return completion.slot is None
        if held.text is None:
            return False
        shared = shared_tokens(held.text, completion.prompt) + _MARGIN
        return shared < _WORTH_KEEPING * tokens_in(held.text)

    def _put_in_ram(self, state: _State) -> None:
        if self._setup.cache_ram is None and state.is_exact:
            self._surely_cached.add(state)

    def _touch(self, prompt: str) -> None:
        self._surely_cached = {
            state
            for state in self._surely_cached
            if shared_tokens(state.text or "", prompt) + _MARGIN
            < _WORTH_LOADING * state.most_tokens
        }

    def _state_after(self, completion: Completion, reply: Reply, held: _State | None) -> _State:
        setup, prompt = self._setup, completion.prompt
        # After a stop string, the slot may hold the rest of an accepted draft.
        text = prompt + (reply.text if completion.stop else reply.text[:-1])
        checkpoint = tokens_in(prompt) - _CHECKPOINT_BEFORE_END
        is_taken = (
            setup.checkpoints != 0
            and not setup.swa_full
            and reply.cached < checkpoint
            and not has_image(prompt[-_CHECKPOINT_BEFORE_END - 1 :])
        )
        anywhere = not (setup.traits.has_window or setup.traits.is_recurrent)
        if setup.swa_full and not setup.unified:
            went_on = held is not None and held.rewinds_anywhere and self._stays(held, prompt)
            anywhere = went_on or reply.cached == 0
        return _State(
            text=text,
            most_tokens=completion.most_tokens + (completion.stop is not None),
            checkpoint=checkpoint if is_taken else 0,
            rewinds_anywhere=anywhere,
        )


def _forgotten(state: _State) -> _State:
    return _State(text=None, most_tokens=state.most_tokens)
