"""Run each build at each draft length, in turns."""

import random
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from mtpfarm import machine, systems
from mtpfarm.backends import BACKENDS
from mtpfarm.errors import NoMtpError, ServerStartError, UsageError
from mtpfarm.events import Reporter
from mtpfarm.pipeline.bench import model_file as the_model
from mtpfarm.pipeline.bench.results import DRAFT_LENGTHS, OFF, Branch, Build, Results, Sample, label
from mtpfarm.systems.launch import Launch
from mtpfarm.verify.canary import models
from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.checks import device
from mtpfarm.verify.under_test import server, unpacked
from mtpfarm.verify.under_test.http_client import Client, ReplyError

CANARY = "canary"
MAX_PROMPT_BYTES = 2**20
_SEED = 1
_PATIENCE = 3600  # a real model may take long to load, and to read a long prompt
_WARM_UP_TOKENS = 16
_BRANCH_BACK = 3
_BRANCH = "\n\nIn one sentence, what is this about?"
_SPARE_CONTEXT = 256
_BATCH = 512
_GPU_PLUGIN = re.compile(f"(lib)?ggml-({'|'.join(BACKENDS)})")
_CANARY_NOTE = (
    "The model is the canary. These figures test the tool, and say nothing of real models."
)


@dataclass(frozen=True, kw_only=True)
class Options:
    prompts: Mapping[str, str]
    server_args: Sequence[str] = ()
    runs: int = 3
    tokens: int = 128
    long_prompt: int = 4000


def read_prompts(paths: Sequence[Path]) -> dict[str, str]:
    """By name."""
    prompts = {}
    for path in paths:
        if not path.is_file():
            raise UsageError(f"{path} is not a file. --prompt takes a file that holds one prompt.")
        if path.stat().st_size > MAX_PROMPT_BYTES:
            raise UsageError(f"{path} is larger than {MAX_PROMPT_BYTES // 2**20} MiB.")
        try:
            text = path.read_text(encoding="utf-8-sig").rstrip("\n")
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not in UTF-8. Save it so.") from error
        if not text.strip():
            raise UsageError(f"{path} is empty.")
        prompts[str(path)] = text
    return prompts


def _default_prompts(*, for_canary: bool) -> dict[str, str]:
    if for_canary:  # which knows nothing else
        return {"letters": alphabet(300), "capitals": alphabet(300).upper()}
    paths = (Path(__file__).with_name(f"{name}.txt") for name in ("prose", "code"))
    return {path.stem: path.read_text(encoding="utf-8").rstrip("\n") for path in paths}


@dataclass(frozen=True)
class _Entrant:
    build: Build
    program: Path
    launch: Launch
    as_typed: str
    """The server's path, for a command that outlives the sweep."""


class Sweep:
    """`results` holds what was measured, however `run` ends."""

    def __init__(self, model: str, options: Options, reporter: Reporter) -> None:
        self._options, self._reporter = options, reporter
        self._model = Path(model).absolute()
        self._generated = model == CANARY and not self._model.exists()
        self.results = Results(
            model=model,
            is_canary=self._generated
            or the_model.require_sweepable(self._model, options.server_args),
            machine=f"{machine.processor()}, {machine.cores()} cores, {machine.system()}",
            server_args=list(options.server_args),
        )
        if self.results.is_canary:
            self.results.notes.append(_CANARY_NOTE)
        if not options.prompts:
            prompts = _default_prompts(for_canary=self.results.is_canary)
            self._options = replace(options, prompts=prompts)

    def run(self, paths: Sequence[Path]) -> None:
        with ExitStack() as held:
            scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="mtpfarm-")))
            if self._generated:
                self._model = models.CanaryFolder(scratch).files(models.hybrid)["-m"]
                the_model.require_sweepable(self._model, self._options.server_args)
            entrants = [
                self._entrant(path, scratch / str(number), held)
                for number, path in enumerate(paths)
            ]
            self.results.builds = [entrant.build for entrant in entrants]
            try:
                self._sweep(entrants)
            finally:
                self._recommend(entrants[0])
            if self._options.long_prompt:
                self._branches(entrants)
        self.results.complete = True

    def _entrant(self, path: Path, scratch: Path, held: ExitStack) -> _Entrant:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Give an archive, a folder or a llama-server.")
        found = unpacked.unpack(path.absolute(), scratch)
        (scratch / "home").mkdir(parents=True)
        home = {"HOME": str(scratch / "home")}  # a driver keeps its compiled shaders there
        program, launch = found.program, Launch(cwd=Path.cwd(), variables=home)
        if under := held.enter_context(systems.layer_for(program, self._reporter)):
            launch = launch.plus(under.launch)
            self.results.notes.append(f"{path.name} ran under Wine, and not on Windows.")
        try:
            version = server.build_string(program, launch)
            if "draft-mtp" not in server.ask(program, "--help", launch):
                raise NoMtpError(f"{path} has no MTP: its --help names no draft-mtp.")
            listing = server.ask(program, "--list-devices", launch)
        except ServerStartError as error:
            raise ServerStartError(f"Cannot run {path}: {error}") from error
        the_model.require_room(self._model, listing)
        devices = device.described(listing)
        if not devices and any(_GPU_PLUGIN.match(each.name) for each in found.folder.iterdir()):
            self.results.notes.append(f"{path.name} has a GPU plugin but finds no GPU to run on.")
        typed = program
        if unpacked.is_archive(path):
            typed = program.relative_to(scratch / "archive")
        spelt = str(typed) if typed.parent.name else f"./{typed}"
        return _Entrant(
            Build(path=str(path), version=version, devices=devices), program, launch, spelt
        )

    def _sweep(self, entrants: Sequence[_Entrant]) -> None:
        # Each round has its own order, so that heat or a busy neighbour favours no setting.
        settings = [(entrant, length) for entrant in entrants for length in DRAFT_LENGTHS]
        shuffler = random.Random(_SEED)
        turns = list(settings)
        for _ in range(self._options.runs - 1):
            turns += shuffler.sample(settings, len(settings))
        with self._reporter.step("sweep") as progress:
            with self._serving(entrants[0], OFF, 0) as client:
                texts = self._options.prompts.values()
                longest = max(len(client.tokenize(text, start=True)) for text in texts)
            for done, (entrant, length) in enumerate(turns):
                progress(done, len(turns))
                with self._serving(entrant, length, longest + self._options.tokens) as client:
                    run = self._one_run(client)
                if length != OFF and not any(sample.drafted for sample in run):
                    raise NoMtpError(
                        f"{entrant.build.path} drafts nothing with {self._model.name}."
                    )
                entrant.build.runs.setdefault(length, []).append(run)

    def _one_run(self, client: Client) -> list[Sample]:
        prompts = self._options.prompts
        for text in prompts.values():  # a driver compiles for each size of batch that it meets
            client.complete(text, _WARM_UP_TOKENS, cache_prompt=False)
        samples = []
        for name, text in prompts.items():
            reply = client.complete(text, self._options.tokens, cache_prompt=False)
            if not (reply.generation_seconds and reply.prompt_seconds):
                raise ReplyError(f"it timed nothing for the prompt {name}")
            sample = Sample(
                prompt=name,
                prompt_tokens=reply.prompt_tokens,
                prompt_seconds=reply.prompt_seconds,
                generated=reply.generated,
                generation_seconds=reply.generation_seconds,
                drafted=reply.drafted,
                accepted=reply.accepted,
            )
            samples.append(sample)
        return samples

    def _recommend(self, entrant: _Entrant) -> None:
        if (length := entrant.build.recommended) is not None:
            model = "MODEL.gguf" if self._generated else self.results.model
            flags = the_model.flags(length, self._options.server_args)
            self.results.command = [entrant.as_typed, "-m", model, *flags]

    def _branches(self, entrants: Sequence[_Entrant]) -> None:
        """With MTP off, and at the first build's best length with it on."""
        first = entrants[0].build
        fastest = max(first.settings[1:], key=lambda setting: setting.generation.mean)
        lengths = (OFF, first.recommended or fastest.draft_length)
        turns = [(entrant, length) for length in lengths for entrant in entrants]
        with self._reporter.step("branch of a long prompt") as progress:
            for done, (entrant, length) in enumerate(turns):
                progress(done, len(turns))
                try:
                    with self._serving(entrant, length, self._options.long_prompt) as client:
                        entrant.build.branches.append(self._branch(client, length))
                except ServerStartError as error:
                    self.results.notes.append(f"No branch was timed. {error}")

    def _branch(self, client: Client, length: int) -> Branch:
        text = "\n\n".join(self._options.prompts.values())
        opening, more = client.tokenize(text, start=True), client.tokenize(text, start=False)
        prompt = [*opening, *islice(cycle(more), self._options.long_prompt)]
        del prompt[self._options.long_prompt :]
        branch = prompt[:-_BRANCH_BACK] + client.tokenize(_BRANCH, start=False)
        client.complete(prompt[-_BATCH:], _WARM_UP_TOKENS, cache_prompt=False)
        started = time.perf_counter()
        client.complete(prompt, 1, cache_prompt=False)
        between = time.perf_counter()
        reply = client.complete(branch, 1)
        return Branch(
            draft_length=length,
            prompt_tokens=reply.prompt_tokens,
            cold_seconds=between - started,
            seconds=time.perf_counter() - between,
            cached_tokens=reply.cached,
        )

    @contextmanager
    def _serving(self, entrant: _Entrant, length: int, tokens: int) -> Iterator[Client]:
        context = str(tokens + _SPARE_CONTEXT)
        arguments = ["-m", str(self._model), "-c", context, "-np", "1", "--cache-ram", "0"]
        arguments += the_model.flags(length, self._options.server_args)
        try:
            with server.serving(
                entrant.program, arguments, patience=_PATIENCE, launch=entrant.launch
            ) as client:
                yield replace(client, timeout=_PATIENCE, defaults={"ignore_eos": True})
        except (ServerStartError, ReplyError) as error:
            doing = "with MTP off" if length == OFF else f"at draft length {label(length)}"
            raise the_model.failure(self._model, doing, error) from error
