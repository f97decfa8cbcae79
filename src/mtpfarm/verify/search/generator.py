"""From a seed to a server and a sequence of requests that move its state."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from mtpfarm.verify.search import prompts, setups
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import AtOnce, Completion, Sequence, SlotAction, Step

Replies = Callable[[str, int], str]
"""From a prompt and a length to the reply that is due."""

_CHATS = 3
_FILES = ("one.bin", "two.bin")
_ABANDONED_LENGTH = 120


def setup_of(seed: int) -> Setup:
    return setups.draw(random.Random(f"setup {seed}"))


def sequence_of(seed: int, replies: Replies) -> Sequence:
    rng, setup = random.Random(f"steps {seed}"), setup_of(seed)
    generator = _Generator(rng, setup, replies)
    return Sequence(setup, tuple(generator.step() for _ in range(rng.randint(8, 16))))


@dataclass(frozen=True)
class _Chat:
    prompt: str = ""
    reply: str = ""


class _Generator:
    def __init__(self, rng: random.Random, setup: Setup, replies: Replies) -> None:
        self._rng = rng
        self._setup = setup
        self._replies = replies
        self._chats = [_Chat()] * _CHATS
        self._current = 0
        self._last_slot: int | None = None
        self._saved: dict[str, tuple[int, _Chat]] = {}
        self._restored = False

    def step(self) -> Step:
        rng = self._rng
        if self._restored:  # go on from the file, or nothing would show what it held
            self._restored = False
            return self._completion(self._last_slot if rng.random() < 0.7 else None)
        moves: list[Callable[[], Step]] = [self._turn, self._at_once, self._slot_action]
        return rng.choices(moves, (7, 1.2, 1.8 if self._chats[self._current].prompt else 0))[0]()

    def _turn(self) -> Completion:
        rng = self._rng
        if rng.random() < 0.45:
            self._current = rng.randrange(_CHATS)
        self._last_slot = rng.randrange(self._setup.slots) if rng.random() < 0.2 else None
        return self._completion(self._last_slot)

    def _at_once(self) -> AtOnce:
        rng = self._rng
        length, alike = rng.randint(10, 50), rng.random() < 0.6
        count = rng.choice((2, 2, 3))
        # Now and then they outgrow a unified cache, and more often they only just fit.
        shared = self._setup.unified and rng.random() < 0.85
        room = self._setup.context // (count if shared else 1)
        completions = []
        for self._current in rng.sample(range(_CHATS), count):
            if alike:
                completions.append(self._said(Completion(self._prompt(room - length), length)))
            else:
                slot = rng.randrange(self._setup.slots) if rng.random() < 0.4 else None
                completions.append(self._completion(slot, room))
        self._last_slot = None
        return AtOnce(tuple(completions))

    def _slot_action(self) -> SlotAction:
        rng = self._rng
        slot = rng.randrange(self._setup.slots)
        if self._saved and rng.random() < 0.55:
            file = rng.choice(sorted(self._saved))
            self._current, chat = self._saved[file]
            self._chats[self._current] = chat
            self._last_slot, self._restored = slot, True
            return SlotAction("restore", slot, file)
        if rng.random() < 0.2:
            return SlotAction("erase", slot)
        file = rng.choice(_FILES)
        self._saved[file] = (self._current, self._chats[self._current])
        return SlotAction("save", slot if self._last_slot is None else self._last_slot, file)

    def _completion(self, slot: int | None, room: int | None = None) -> Completion:
        rng, setup = self._rng, self._setup
        copies = rng.randint(2, setup.slots) if setup.slots > 1 and rng.random() < 0.2 else 1
        short = rng.random() < (0.5 if copies > 1 else 0.12)
        length = 1 if short else rng.choice((rng.randint(2, 14),) * 9 + (rng.randint(70, 110),))
        ending = rng.choices(("limit", "stop", "hang up"), (8, 1, 1 if copies == 1 else 0))[0]
        if ending == "hang up":
            length = _ABANDONED_LENGTH
        room = room or setup.context
        if copies * length > room // 2 and setup.unified:
            copies = 1
        prompt = self._prompt(room - length * (copies if setup.unified else 1))
        completion = Completion(prompt, length, copies, slot, cache_prompt=rng.random() > 0.07)
        if ending == "stop":
            completion = replace(completion, stop=rng.choice(self._replies(prompt, length)))
        elif ending == "hang up":
            completion = replace(completion, hang_up_after=rng.randint(1, 9))
        return self._said(completion)

    def _said(self, completion: Completion) -> Completion:
        reply = self._replies(completion.prompt, completion.hang_up_after or completion.length)
        if completion.stop:
            reply = reply.partition(completion.stop)[0]
        self._chats[self._current] = _Chat(completion.prompt, reply)
        return completion

    def _prompt(self, room: int) -> str:
        """The next one of the current chat, of at most `room` tokens."""
        rng, chat = self._rng, self._chats[self._current]
        whole = chat.prompt + chat.reply
        move = rng.choices(("extend", "branch", "repeat", "fill", "start"), (8, 7, 2, 1, 0.5))[0]
        if move == "start" or not whole:
            prompt = self._longer("", rng.choice((rng.randint(1, 70), *[rng.randint(70, 450)] * 3)))
        elif move == "repeat":
            prompt = chat.prompt
        elif move == "fill":
            prompt = self._longer(whole, room)
        else:
            kept = whole if move == "extend" else whole[: self._branch_point(chat)]
            added = rng.choice((0, rng.randint(1, 5), *[rng.randint(6, 50)] * 4, 260))
            prompt = self._longer(kept, added)
        close = rng.random() < 0.85
        while True:
            ended = prompts.balanced(prompt) if close else prompt
            if (excess := prompts.tokens_in(ended) - room) <= 0:
                return ended
            prompt = prompt[: max(1, len(prompt) - excess)]

    def _branch_point(self, chat: _Chat) -> int:
        """Most faults are a token or two from a state's end or a checkpoint."""
        rng, end = self._rng, len(chat.prompt + chat.reply)
        near_the_prompts_end = len(chat.prompt) - rng.randint(0, 7)
        points = (end - rng.randint(1, 4), near_the_prompts_end, end - rng.randint(5, 80))
        return max(1, rng.choice((*points, rng.randint(1, end))))

    def _longer(self, prompt: str, length: int) -> str:
        wired, images = not self._setup.random_weights, self._setup.images
        return prompts.longer(self._rng, prompt, length, wired=wired, images=images)
