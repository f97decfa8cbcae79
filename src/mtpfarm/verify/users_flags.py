"""A user's own command line for the server, and what the routes can take of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

HEAD_FILE = ("-md", "--model-draft", "--spec-draft-model")
SLOTS = ("-np", "--parallel")
CACHE_RAM = ("-cram", "--cache-ram")
DRAFT_LENGTH = ("--spec-draft-n-max",)
EVERY_DRAFT = ("--spec-draft-p-min", "0", "--spec-draft-n-min", "0")
_USUAL_LENGTH = 3
_CHECKPOINTS = ("-ctxcp", "--ctx-checkpoints", "--swa-checkpoints")
_DROPPED = {
    "the test has its own address and files": (
        "--host|--port|--api-.*|--ssl-.*|--slot-save-path|--no-slots|--connect.*|--log-.*"
    ),
    "--model names the model to test, and nothing is downloaded": (
        "-m|--model|-mu|--model-url|-hf.*|--hf-.*|--spec-draft-hf|-dr|--docker-repo|-mmu"
        "|--mmproj-url|--models-.*|--no-models-autoload"
    ),
    "the routes decide the reply and its drafter": (
        "-n|--predict|--n-predict|-r|--reverse-prompt|--grammar.*|-jf?|--json-schema.*|-l"
        "|--logit-bias|--spec-type|--spec-default|--spec-synth-.*"
    ),
}
_OF_THE_MODEL = "|".join(HEAD_FILE) + (
    "|-mm|--mmproj|--lora.*|--control-vector.*|--override-kv|--ple|--shard|--rope-.*|--yarn-.*"
)
_NO_PENALTIES = {
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "mirostat": 0,
}

Option = tuple[str, ...]
"""A flag and its values."""


def options_in(words: Sequence[str]) -> list[Option]:
    """The program's name is left out, and so is what follows a shell's `>`, `|` or `&`."""
    found: list[Option] = []
    for word in takewhile(lambda each: not re.match(r"\d?>|[|&;]+$|&>", each), words):
        if re.match(r"--?[A-Za-z]", word):
            flag, *value = word.split("=", 1)
            found.append((flag.replace("_", "-"), *value))
        elif found:
            found[-1] += (word,)
    return found


def number_of(flags: Sequence[str], words: Sequence[str]) -> int | None:
    """The last that one of these spellings of a flag was given."""
    values = [each[1] for each in options_in(words) if each[0] in flags and each[1:]]
    return int(values[-1]) if values and re.fullmatch(r"-?\d{1,9}", values[-1]) else None


@dataclass(frozen=True)
class UsersFlags:
    words: Sequence[str]

    @property
    def on_the_canary(self) -> list[str]:
        return list(chain(*(each for each in self._kept if not _is_of_the_model(each))))

    @property
    def on_the_model(self) -> list[str]:
        return list(chain(*self._kept))

    @property
    def has_head_file(self) -> bool:
        return any(each[0] in HEAD_FILE for each in self._kept)

    def notes(self, *, has_model: bool) -> Iterator[str]:
        options = [each for each in options_in(self.words) if each != ("--spec-type", "draft-mtp")]
        for reason, pattern in _DROPPED.items():
            if flags := [each[0] for each in options if re.fullmatch(pattern, each[0])]:
                yield f"dropped {', '.join(dict.fromkeys(flags))}: {reason}"
        if flags := [each[0] for each in self._kept if _is_of_the_model(each)]:
            unused = "" if has_model else ", and you gave none"
            yield f"{', '.join(dict.fromkeys(flags))}: only for the routes of --model{unused}"

    def ruling_out(self, route: str) -> str | None:
        """Why a basic route cannot be taken."""
        reuses = route not in ("cold", "slot reuse", "slot copy")
        goes_back = route in ("branch", "exact repeat")
        longest = number_of(DRAFT_LENGTH, self.words)
        least = number_of(("--spec-draft-n-min",), self.words) or 0
        causes = {
            "--spec-draft-n-max 0": longest == 0,
            f"--spec-draft-n-min {least}": least > (longest or _USUAL_LENGTH),
            "--no-cache-prompt": reuses and ("--no-cache-prompt",) in self._kept,
            "--cache-ram 0": route == "RAM-cache return" and number_of(CACHE_RAM, self.words) == 0,
            "--parallel 1": route == "slot copy" and number_of(SLOTS, self.words) == 1,
            "--ctx-checkpoints 0": goes_back and number_of(_CHECKPOINTS, self.words) == 0,
        }
        return next((f"{flag} rules it out" for flag, holds in causes.items() if holds), None)

    def request(self, route: str) -> dict[str, object]:
        """With several slots, the requests of a route must still meet in one."""
        return {**_NO_PENALTIES, **({} if route == "slot copy" else {"id_slot": 0})}

    def after(self, route: str) -> list[str]:
        """A route that tests another way through the cache must not be served from RAM."""
        return ["--cache-ram", "0"] if route in ("slot file", "slot reuse") else []

    @property
    def _kept(self) -> list[Option]:
        dropped = "|".join(_DROPPED.values())
        kept = [each for each in options_in(self.words) if not re.fullmatch(dropped, each[0])]
        return [("-np", "-1"), *kept]  # the server's own default, in place of the routes' one slot


def _is_of_the_model(option: Option) -> bool:
    return bool(re.fullmatch(_OF_THE_MODEL, option[0]))
