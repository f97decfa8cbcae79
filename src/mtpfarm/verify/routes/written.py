"""A fixed sequence of steps, judged as those of the search are."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mtpfarm.formats.report import Fault
from mtpfarm.verify.routes.route import Outcome, Subject, measurement
from mtpfarm.verify.search import prompts
from mtpfarm.verify.search.fresh import Fresh, fresh_server
from mtpfarm.verify.search.player import play
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import Completion, Computation, Sequence, SlotAction, Step


class Texts:
    """Prompts that suit a setup's model. Lengths are in tokens."""

    def __init__(self, setup: Setup, fresh: Fresh) -> None:
        self._wired = not setup.random_weights
        self._fresh = fresh
        self._rng = random.Random(0)

    def new(self, length: int) -> str:
        return self.more("", length - 1)

    def more(self, prompt: str, length: int) -> str:
        """A wired canary's prompt goes on to its closer, so it may be 26 tokens longer."""
        return prompts.balanced(prompts.longer(self._rng, prompt, length, wired=self._wired))

    def branch(self, prompt: str, shared: int, length: int) -> str:
        while (other := self.more(prompt[: shared - 1], length))[:shared] == prompt[:shared]:
            pass
        return other

    def answered(self, completion: Completion) -> str:
        prompt, computation = completion.prompt, Computation().of(completion)
        return prompt + self._fresh.reply(prompt, completion.length, computation)

    def away_and_back(self, *, through_file: bool) -> list[Step]:
        """Another chat takes the slot, so the last one comes back from RAM or from a file."""
        other = Completion(self.new(60))
        return [SlotAction("save"), other, SlotAction("restore")] if through_file else [other]

    def going_on(self, last: Completion) -> Completion:
        """The next turn, which must reuse BOS and every token but the last, which was not decoded.

        A server that lost the carrier and decodes a token again to rebuild it falls one short.
        """
        conversation = self.answered(last)
        return Completion(self.more(conversation, 10), least_cached=len(conversation))


@dataclass(frozen=True)
class Written:
    setup: Setup
    steps: Callable[[Texts], Iterable[Step]]
    may_be_refused: bool = False

    def __call__(self, subject: Subject) -> Outcome:
        with fresh_server(subject, self.setup) as fresh:
            steps = tuple(self.steps(Texts(self.setup, fresh)))
            results = play(subject, Sequence(self.setup, steps), fresh)
        findings = [
            (flaw.fault, f"request {result.step + 1}: {flaw.detail}")
            for result in results
            for flaw in result.flaws
        ]
        refused = [result.step + 1 for result in results if result.refused]
        if refused and not findings and not self.may_be_refused:
            findings.append((Fault.REFUSED, f"request {refused[0]} was refused, though it fits"))
        replies = [measurement(f"request {r.step + 1}", r.reply) for r in results if r.reply]
        cached = sum(reply.cached_tokens for reply in replies)
        success = f"{len(replies)} replies equal a fresh server's, {cached} tokens reused"
        return Outcome(findings=findings, replies=replies, success=success)
