"""The basic routes on a model that is not wired: each is compared with an undisturbed server.

Where both servers compute the same batches, each draft candidate and its probability must be
equal, which is exact. Elsewhere floating point differs with the batches, so the comparison with
a cold run is statistical, and only cache reuse and drafting can fail.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import gguf

from mtpfarm.errors import UsageError
from mtpfarm.formats.report import Fault
from mtpfarm.verify.canary.models import Canary
from mtpfarm.verify.routes import basic
from mtpfarm.verify.routes.route import (
    CANARY_ARGUMENTS,
    Outcome,
    Route,
    Subject,
    Tier,
    measurement,
    near,
    require,
    reuse_findings,
)
from mtpfarm.verify.under_test.http_client import Client, Reply
from mtpfarm.verify.under_test.server import serving

_STORY = (
    "The lighthouse keeper wrote down the weather each morning: the wind, the height of the waves "
    "and the ships that passed. After forty years she read her notes again, and found that"
)
_ASIDE = "List three things to check before a long trip by bicycle:"
_MORE = " Go on, and say what she did next."
_REPLY_TOKENS = 24
_PATIENCE = 900  # a real model may take minutes to load, and to answer


@dataclass(frozen=True)
class _Played:
    prompt: list[int]
    reply: Reply
    reused: range


def _story(server: Client) -> list[int]:
    return server.tokenize(_STORY, start=True)


def _aside(server: Client) -> list[int]:
    return server.tokenize(_ASIDE, start=True)


def _ask(server: Client, prompt: list[int], reused: range) -> _Played:
    return _Played(prompt, server.complete(prompt, _REPLY_TOKENS), reused)


def _extend(server: Client, interruption: Callable[[Client], object] | None = None) -> _Played:
    story = _story(server)
    conversation = [*story, *server.complete(story).tokens]
    if interruption:
        interruption(server)
    more = server.tokenize(_MORE, start=False)
    return _ask(server, conversation + more, near(len(conversation)))


def _through_file(server: Client) -> None:
    server.slot("save")
    server.complete(_aside(server))
    server.slot("restore")


def _cold(server: Client) -> _Played:
    return _ask(server, _story(server), near(0))


def _again(server: Client, changed: int) -> _Played:
    story = _story(server)
    server.complete(story)
    shared = story[: len(story) - changed]
    return _ask(server, shared + story[1 : 1 + changed], near(len(shared)))


def _slot_reuse(server: Client) -> _Played:
    server.complete(_aside(server))
    return _ask(server, _story(server), range(2))


def _slot_copy(server: Client) -> _Played:
    story = _story(server)
    return _Played(story, server.complete_twice(story, _REPLY_TOKENS)[1], near(0))


Play = Callable[[Client], _Played]

# The route, and the undisturbed run with the same batches if there is one.
_PLAYS: dict[str, tuple[Play, Play | None]] = {
    "cold": (_cold, _cold),
    "extension": (_extend, None),
    "branch": (lambda server: _again(server, changed=2), None),
    "exact repeat": (lambda server: _again(server, changed=0), None),
    "slot file": (lambda server: _extend(server, _through_file), _extend),
    "RAM-cache return": (lambda server: _extend(server, lambda s: s.complete(_aside(s))), _extend),
    "slot reuse": (_slot_reuse, _cold),
    "slot copy": (_slot_copy, None),
}


@dataclass(frozen=True)
class _Comparison:
    name: str
    model: Canary | Path

    @contextmanager
    def _serving(self, subject: Subject) -> Iterator[Client]:
        if isinstance(self.model, Path):
            model = ["-m", str(self.model), *CANARY_ARGUMENTS, "-t", "-1"]
        else:
            model = [*subject.canaries.arguments(self.model), *CANARY_ARGUMENTS]
        arguments = [*model, *basic.SCRIPTS[self.name].arguments, "-lv", "5"]
        if self.name == "RAM-cache return":
            arguments += ["--cache-ram", "-1"]  # a real model's state outgrows the canary's limit
        with serving(
            subject.program, arguments, patience=_PATIENCE, launch=subject.launch
        ) as server:
            yield replace(server, timeout=_PATIENCE, defaults={"ignore_eos": True})

    def __call__(self, subject: Subject) -> Outcome:
        play, undisturbed = _PLAYS[self.name]
        with self._serving(subject) as server:
            played = play(server)
            drafts = server.last_drafts()
        with self._serving(subject) as server:
            control = undisturbed(server) if undisturbed else _ask(server, played.prompt, near(0))
            control_drafts = server.last_drafts()

        reply, due = played.reply, control.reply
        findings = reuse_findings(reply, played.reused)
        replies = [measurement("route", reply), measurement("control", due)]
        if not undisturbed or reply.cached != due.cached:
            text = "the same text as" if reply.tokens == due.tokens else "another text than"
            summary = (
                f"statistical: {text} a cold run; {reply.accepted} of {reply.drafted} drafted "
                f"tokens accepted, against {due.accepted} of {due.drafted}"
            )
            return Outcome(findings=findings, replies=replies, success=summary, statistical=True)

        require(bool(control_drafts) or not due.drafted, "its log shows no draft candidates")
        if reply.tokens != due.tokens:
            findings.append((Fault.TEXT, "exact: the text differs from an undisturbed run's"))
        elif drafts != control_drafts:
            findings.append((Fault.CARRIER, "exact: the drafts differ from an undisturbed run's"))
        summary = (
            f"exact: the text and all {len(drafts)} draft candidates equal an undisturbed run's"
        )
        return Outcome(findings=findings, replies=replies, success=summary)


def exact_routes(group: str, canary: Canary) -> list[Route]:
    names = ("slot file", "RAM-cache return", "slot reuse")
    return [Route(group, name, _Comparison(name, canary)) for name in names]


def routes_on(model: Path) -> list[Route]:
    return [Route("your model", name, _Comparison(name, model), Tier.SLOW) for name in _PLAYS]


def metadata_of(model: Path) -> Mapping[str, gguf.ReaderField]:
    try:
        return gguf.GGUFReader(model).fields
    except (OSError, ValueError, IndexError) as error:
        raise UsageError(f"{model} is not a readable GGUF file: {error}") from error


def has_mtp_layers(metadata: Mapping[str, gguf.ReaderField]) -> bool:
    return any(f.contents() for key, f in metadata.items() if key.endswith(".nextn_predict_layers"))


def require_mtp_model(model: Path) -> None:
    if not has_mtp_layers(metadata_of(model)):
        raise UsageError(f"{model} has no MTP layers. Give a model that holds its MTP head.")
