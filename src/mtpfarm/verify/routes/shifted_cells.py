"""Routes on which cells that were shifted for one request can reach another."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import requests

from mtpfarm.formats.report import Fault
from mtpfarm.verify.canary.vocabulary import character
from mtpfarm.verify.routes.route import Outcome, Route, Subject, measurement, require
from mtpfarm.verify.routes.written import Texts, Written
from mtpfarm.verify.search.fresh import fresh_server, serving
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.search.steps import Completion, Step
from mtpfarm.verify.under_test.http_client import ReplyError

# A shift is approximate only from the second block on, and this target has two.
_ALONE = Setup(kind="eagle3", random_weights=True)
_SHARED = replace(_ALONE, slots=2, unified=True, context=16384)
_ENDLESS = 14_000
_HEAD, _CUT, _TAIL = 60, 40, 100


def _whole_and_cut(texts: Texts) -> tuple[str, str]:
    whole = texts.new(1 + _HEAD + _CUT + _TAIL)
    return whole, texts.more(whole[:_HEAD] + whole[-_TAIL:], 5)


def _plain_after_a_shift(texts: Texts, *, through: str | None) -> Iterator[Step]:
    whole, cut = _whole_and_cut(texts)
    yield Completion(whole)
    yield Completion(cut, cache_reuse=4, least_cached=_HEAD + _TAIL)
    if through:
        yield from texts.away_and_back(through_file=through == "a file")
    yield Completion(cut, least_cached=_HEAD)


def _nothing_to_shift(texts: Texts) -> Iterator[Step]:
    first = Completion(texts.new(100))
    second = Completion(texts.more(texts.answered(first), 30), cache_reuse=4)
    conversation = texts.answered(second)
    yield from (first, second)
    yield Completion(texts.more(conversation, 10), least_cached=len(second.prompt))


def _shift_beside_a_running_copy(subject: Subject) -> Outcome:
    """Of two sampled replies, the first stops early. Its slot still shares the prompt's cells."""
    with fresh_server(subject, _SHARED) as fresh, serving(subject, _SHARED) as server:
        whole, cut = _whole_and_cut(Texts(_SHARED, fresh))
        sampled = {"prompt": whole, "n_cmpl": 2, "id_slot": 0, "cache_prompt": False}
        sampled |= {"temperature": 1, "top_k": 8, "seed": 1, "n_probs": 1}
        stop = server.post("/completion", sampled | {"n_predict": 12}).json()[0]["content"]
        endless = sampled | {"n_predict": _ENDLESS, "stop": [stop], "stream": True}
        with server.post("/completion", endless, stream=True) as response:
            tokens = _tokens_of_the_copy(response)
            first = next(tokens)
            reply = server.complete(cut, 1, id_slot=0, n_cache_reuse=16)  # it waits for the slot
            copy = server.get("/slots")[1]
            require(copy["is_processing"], "the copy ended before the shift")
            *before, last = first, *islice(tokens, copy["next_token"][0]["n_decoded"] + 8)
        best = last["top_logprobs"][0]
        found = fresh.difference(whole + streamed_text(before), best["token"], [best["logprob"]])
    return Outcome(
        findings=[(Fault.TEXT, f"the running reply: {found.detail}")] if found else [],
        replies=[measurement("shifting request", reply)],
        success="the running reply goes on as on a fresh server",
    )


def streamed_text(tokens: Iterable[Any]) -> str:
    """By their ids, since the server holds back the text of those that may begin a stop string."""
    return "".join(character(token["id"]) for token in tokens)


def _tokens_of_the_copy(response: requests.Response) -> Iterator[Any]:
    for line in response.iter_lines():
        if line.startswith(b"data: "):
            event = json.loads(line.removeprefix(b"data: "))
            require("error" not in event, f"an error in its stream: {event.get('error')}")
            if event["index"] == 1:
                yield from event.get("completion_probabilities", ())
    raise ReplyError("the copy's reply ended")


def _plain_after_a_context_shift(subject: Subject) -> Outcome:
    """A client that drops old turns as the server did sends the very tokens of the slot."""
    setup = replace(_ALONE, context=256, more_flags=("--context-shift",))
    with fresh_server(subject, setup) as fresh, serving(subject, setup) as server:
        prompt = Texts(setup, fresh).new(240)
        first = server.complete(prompt, 30, n_keep=_HEAD, n_discard=_CUT)
        kept = prompt[:_HEAD] + prompt[_HEAD + _CUT :] + first.text
        require(server.held_tokens() == len(kept), "the context was not shifted once")
        reply = server.complete(kept, n_probs=2)
        found = fresh.difference(kept, reply.text, reply.log_probabilities)
    return Outcome(
        findings=[(Fault.TEXT, found.detail)] if found else [],
        replies=[measurement("last reply", reply)],
        success="the reply equals a fresh server's",
    )


_RUNS = {
    "plain request": Written(_ALONE, partial(_plain_after_a_shift, through=None)),
    **{
        f"plain request, from {source}": Written(
            _ALONE, partial(_plain_after_a_shift, through=source)
        )
        for source in ("RAM", "a file")
    },
}
ROUTES = [
    *(Route("shifted cells", name, run, fixed_in=3) for name, run in _RUNS.items()),
    Route("shifted cells", "beside a running copy", _shift_beside_a_running_copy, fixed_in=3),
    Route("shifted cells", "context shift", _plain_after_a_context_shift, fixed_in=3),
    Route("shifted cells", "nothing to shift", Written(_ALONE, _nothing_to_shift)),
]
