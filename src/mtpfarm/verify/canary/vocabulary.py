"""The canary's tokens, and what each says about itself and its successor."""

from dataclasses import dataclass
from string import ascii_lowercase

BOS = 1
EOS = 2
_CONTROL = ("<unk>", "<s>", "</s>")
_CHAT = ("<|system|>", "<|user|>", "<|assistant|>", "<|done|>")
_VISION_START, _VISION_END = "<|vision_start|>", "<|vision_end|>"
_USED = (
    *_CONTROL,
    *(f"<0x{byte:02X}>" for byte in range(256)),
    *_CHAT,
    _VISION_START,
    _VISION_END,
)
# Padded as real vocabularies are. A GPU backend's top-k aborts on a misaligned row of logits.
TOKENS = (*_USED, *(f"<|spare_{number}|>" for number in range(-len(_USED) % 64)))

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|' + message['role'] + '|>' + message['content'] + '<|done|>' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|assistant|>' }}{% endif %}"
)

# Two tokens that act as letters, and cancel only in a draft cache that holds both.
OPENER, OPENER_LETTER = "+", "c"
CLOSER, CLOSER_LETTER = "-", "z"
INVOCATION = "Q"
"""It turns on an activated adapter. No reply has a capital letter."""


@dataclass(frozen=True)
class Meaning:
    letter: str | None
    successor: str
    weight: int = 0


def token_id(text: str) -> int:
    return len(_CONTROL) + ord(text)


def character(token: int) -> str:
    return chr(token - len(_CONTROL))


def following(letter: str) -> str:
    return ascii_lowercase[(ascii_lowercase.index(letter) + 1) % len(ascii_lowercase)]


def meanings(after_image: str) -> dict[int, Meaning]:
    """By token id. `after_image` is the letter that an image says comes next."""
    known = {
        BOS: Meaning(None, "a"),
        token_id(OPENER): Meaning(OPENER_LETTER, following(OPENER_LETTER), +1),
        token_id(CLOSER): Meaning(CLOSER_LETTER, following(CLOSER_LETTER), -1),
        TOKENS.index(_VISION_END): Meaning(after_image, "a"),
    }
    for marker in (*_CHAT, _VISION_START):
        known[TOKENS.index(marker)] = Meaning("a", "a")
    for letter in ascii_lowercase:
        for spelling in (letter, letter.upper()):
            known[token_id(spelling)] = Meaning(letter, following(letter))
    return known


def alphabet(length: int, after: str = "") -> str:
    """The `length` letters that go on from the text `after`, which starts at "a"."""
    start = len(after)
    return "".join(ascii_lowercase[(start + i) % len(ascii_lowercase)] for i in range(length))


def opened(text: str) -> str:
    """Put the opener in place of the text's third letter."""
    return text[:2] + OPENER + text[3:]


def closed(text: str) -> str:
    """Go on to the next "z" that leaves a few new tokens, and spell it as the closer."""
    length = 4 + -(len(text) + 4) % len(ascii_lowercase)
    return text + alphabet(length - 1, after=text) + CLOSER
