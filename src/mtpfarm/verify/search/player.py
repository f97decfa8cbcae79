"""Send a sequence to a new server, and judge every reply."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from mtpfarm.errors import ServerStartError
from mtpfarm.formats.report import Fault, Request
from mtpfarm.verify.routes.route import Subject, failure_finding
from mtpfarm.verify.search import prompts
from mtpfarm.verify.search.fresh import Fresh, serving
from mtpfarm.verify.search.reuse import ReuseRule
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import (
    Completion,
    Sequence,
    SlotAction,
    Step,
    completions_of,
    requests_of,
)
from mtpfarm.verify.under_test.http_client import (
    Client,
    Reply,
    ReplyError,
    StreamError,
    parse_reply,
    read_stream,
)

_TIMEOUT = 20
_HEAD_START = 0.01
"""Seconds between requests that run at once, so that one arrives in the middle of another."""
_CONTEXT_IS_FULL = ("Context size has been exceeded", "failed to process mtmd chunk")
_SHORTEST_DRAFTED_REPLY = 3
_ROOM_FOR_A_DRAFT = 8


@dataclass(frozen=True)
class Flaw:
    fault: Fault
    detail: str
    in_text: bool = False
    """A reader of the reply would see it."""

    @property
    def symptom(self) -> tuple[Fault, bool]:
        return self.fault, self.in_text


@dataclass(frozen=True, kw_only=True)
class Result:
    """Of one reply, or of one request that got none."""

    step: int
    reply: Reply | None = None
    refused: bool = False
    flaws: tuple[Flaw, ...] = ()


@dataclass(frozen=True)
class _Answer:
    replies: tuple[Reply, ...] = ()
    refusal: str | None = None


def play(
    subject: Subject, sequence: Sequence, fresh: Fresh, *, to_the_end: bool = False
) -> list[Result]:
    """It stops after the first step with a flaw, unless told otherwise, and at a crash."""
    results: list[Result] = []
    number = 0
    try:
        with serving(subject, sequence.setup) as server:
            judge = _Judge(replace(server, timeout=_TIMEOUT), sequence.setup, fresh)
            for number, step in enumerate(sequence.steps):
                results += judge.results(number, step)
                if first_flawed(results) and not to_the_end:
                    break
    except (ReplyError, ServerStartError) as error:
        results.append(Result(step=number, refused=True, flaws=(Flaw(*failure_finding(error)),)))
    return results


def first_flawed(results: list[Result]) -> Result | None:
    return next((result for result in results if result.flaws), None)


class _Judge:
    def __init__(self, server: Client, setup: Setup, fresh: Fresh) -> None:
        self._server = server
        self._setup = setup
        self._fresh = fresh
        self._rule = ReuseRule(setup)

    def results(self, number: int, step: Step) -> Iterator[Result]:
        answers = self._send(requests_of(step, self._setup))
        if isinstance(step, SlotAction):
            yield _without_reply(number, answers[0], may_refuse=self._rule.may_refuse(step))
            self._rule.acted(step, accepted=answers[0].refusal is None)
            return

        completions = completions_of(step)
        if len(answers) < len(completions):
            answers = _by_prompt(answers[0], completions)
        alone = len(completions) == 1 and completions[0].hang_up_after is None
        spare = self._spare_cells(completions)
        for completion, answer in zip(completions, answers, strict=True):
            if answer.refusal:
                is_full = spare < 0 and any(text in answer.refusal for text in _CONTEXT_IS_FULL)
                yield _without_reply(number, answer, may_refuse=is_full)
                continue
            if len(answer.replies) != completion.copies:
                raise ReplyError(f"{len(answer.replies)} replies came, not {completion.copies}")
            least = completion.least_cached
            if alone:
                slot = answer.replies[0].slot or 0
                least = max(least, self._rule.least_cached(completion, slot))
            for reply in answer.replies:
                flaws = [
                    *self._text_flaws(completion, reply),
                    *self._draft_flaws(completion, reply, spare),
                    *_reuse_flaws(reply, least),
                ]
                yield Result(step=number, reply=reply, flaws=tuple(flaws))
        if alone and answers[0].replies:
            self._rule.answered(completions[0], answers[0].replies)
        else:
            self._server.wait_until_idle()
            self._rule.lost_track(completions)

    def _spare_cells(self, completions: tuple[Completion, ...]) -> int:
        """In the context, while these run."""
        if not self._setup.unified:
            return self._setup.context - max(each.most_tokens for each in completions)
        needs = [each.most_tokens + (each.copies - 1) * each.length for each in completions]
        return self._setup.context - sum(sorted(needs)[-self._setup.slots :])

    def _text_flaws(self, completion: Completion, reply: Reply) -> Iterator[Flaw]:
        text, stop = reply.text, completion.stop
        is_cut_short = len(text) < completion.length and completion.hang_up_after is None
        if stop and is_cut_short:
            text += stop
        if found := self._fresh.difference(completion.prompt, text, reply.log_probabilities):
            yield Flaw(Fault.TEXT, found.detail, found.in_text)
        elif (is_cut_short and not stop) or (stop and stop in reply.text):
            yield Flaw(Fault.TEXT, f"the reply ends after {len(text)} tokens", in_text=True)

    def _draft_flaws(self, completion: Completion, reply: Reply, spare: int) -> Iterator[Flaw]:
        setup = self._setup
        if not setup.drafter or completion.hang_up_after is not None:
            return
        is_due = reply.generated >= _SHORTEST_DRAFTED_REPLY and not setup.ngrams
        if is_due and spare >= _ROOM_FOR_A_DRAFT * setup.slots and not reply.drafted:
            yield Flaw(Fault.NO_DRAFTS, "drafted nothing")
        # Only here does a fresh server get every draft accepted.
        is_wired = not setup.random_weights and prompts.is_balanced(completion.prompt)
        if is_wired and not setup.ngrams and reply.accepted != reply.drafted:
            counts = f"{reply.accepted} of {reply.drafted} drafted tokens accepted"
            yield Flaw(Fault.CARRIER, f"drafts from a wrong carrier or draft cache: {counts}")

    def _send(self, requests: list[Request]) -> list[_Answer]:
        if len(requests) == 1:
            return [self._answer(requests[0])]
        pool = ThreadPoolExecutor(len(requests))
        try:
            running = []
            for request in requests:
                running.append(pool.submit(self._answer, request))
                time.sleep(_HEAD_START)
            return [each.result() for each in running]
        finally:
            pool.shutdown(wait=False)  # after an error, they end with the server

    def _answer(self, request: Request) -> _Answer:
        streams = request.hang_up_after is not None
        with self._server.post(request.path, request.body, stream=streams) as response:
            if not response.ok:
                return _Answer(refusal=f"{response.status_code}: {response.text[:200]}")
            if request.hang_up_after is not None:
                try:
                    return _heard(read_stream(response, request.hang_up_after))
                except StreamError as error:
                    return _Answer(refusal=str(error))
            if request.path != "/completion":
                return _Answer()
            answer = response.json()
        answers = answer if isinstance(answer, list) else [answer]
        return _Answer(tuple(map(parse_reply, answers)))


def _heard(text: str) -> _Answer:
    """A client that hangs up never learns the counts."""
    reply = Reply(
        text=text, tokens=(), prompt_tokens=0, cached=0, drafted=0, accepted=0, prompt_seconds=0
    )
    return _Answer((reply,))


def _by_prompt(answer: _Answer, completions: tuple[Completion, ...]) -> list[_Answer]:
    copies = completions[0].copies
    return [
        replace(answer, replies=answer.replies[index * copies : (index + 1) * copies])
        for index in range(len(completions))
    ]


def _without_reply(number: int, answer: _Answer, *, may_refuse: bool) -> Result:
    refused = answer.refusal is not None
    flaws = [Flaw(Fault.REFUSED, f"answered {answer.refusal}")] * (refused and not may_refuse)
    return Result(step=number, refused=refused, flaws=tuple(flaws))


def _reuse_flaws(reply: Reply, least: int) -> Iterator[Flaw]:
    if reply.cached < least:
        yield Flaw(Fault.REUSE, f"took {reply.cached} tokens from the cache, not {least} or more")
