"""Routes on which a prompt meets a cache that was computed with another LoRA adapter."""

import tempfile
from functools import partial
from pathlib import Path

import gguf
import numpy as np

from mtpfarm.formats.report import Fault
from mtpfarm.verify.canary import layouts
from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.routes.route import Outcome, Route, Subject, require
from mtpfarm.verify.search.fresh import ROUNDING, serving
from mtpfarm.verify.search.setups import Setup

_RANK = 4


def _write_adapter(path: Path) -> None:
    layout, rng, name = layouts.attention_only(), np.random.default_rng(0), "blk.0.attn_v.weight"
    rows, columns = layout.shapes[name]
    writer = gguf.GGUFWriter(path, layout.architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_tensor(f"{name}.lora_a", rng.standard_normal((_RANK, columns), np.float32))
    writer.add_tensor(f"{name}.lora_b", rng.standard_normal((rows, _RANK), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _after_another_adapter(subject: Subject, *, through_ram: bool) -> Outcome:
    """The server's own scale for the adapter is 1."""
    prompt = alphabet(200)
    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as name:
        _write_adapter(adapter := Path(name, "adapter.gguf"))
        flags = ("--lora", str(adapter))
        with serving(
            subject, Setup(kind="attention-only", random_weights=True, more_flags=flags)
        ) as server:

            def first_token(prompt: str, scale: float | None, **options: object) -> float:
                named = {} if scale is None else {"lora": [{"id": 0, "scale": scale}]}
                reply = server.complete(prompt, 1, n_probs=1, **named, **options)
                return reply.log_probabilities[0] or 0

            other = first_token(prompt, 0)
            if through_ram:
                first_token(prompt[:60].upper(), 1)
            seen = first_token(prompt, 1 if through_ram else None)
            due = first_token(prompt, 1, cache_prompt=False)
    require(abs(other - due) > ROUNDING, "the adapter changes nothing")
    wrong = f"computed from a wrong cache: log-probability {seen:.4f}, not {due:.4f}"
    findings = [(Fault.TEXT, wrong)] * (abs(seen - due) > ROUNDING)
    return Outcome(findings=findings, success="the reply equals a fresh server's")


ROUTES = [
    Route("adapters", "RAM-cache return", partial(_after_another_adapter, through_ram=True)),
    Route("adapters", "back to the default", partial(_after_another_adapter, through_ram=False)),
]
