"""`llama-bench` of two builds on SmolLM2, in turns."""

import json
import os
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import requests
from numpy.typing import NDArray

from mtpfarm import files, machine

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUANTISATIONS = ("Q8_0", "Q4_0")
ROUNDS = 5


def _download(name: str, folder: Path) -> Path:
    if not (path := folder / name).exists():
        url = f"https://huggingface.co/{MODEL}/resolve/main/{name}"
        with requests.get(url, stream=True, timeout=300) as reply, files.replacing(path) as partial:
            reply.raise_for_status()
            with partial.open("wb") as file:
                file.writelines(reply.iter_content(2**20))
    return path


def _tensors(safetensors: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Of a file in bfloat16, which is the upper half of a float32."""
    content = safetensors.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    for name, about in json.loads(content[8:start]).items():
        if name != "__metadata__":
            first, end = (start + offset for offset in about["data_offsets"])
            halves = np.frombuffer(content[first:end], np.uint16).reshape(about["shape"])
            yield name, (halves.astype(np.uint32) << 16).view(np.float32)


def _convert(folder: Path) -> Path:
    """Its shapes and weights. llama-bench reads no text, so this needs no tokenizer or PyTorch."""
    config, path = json.loads(_download("config.json", folder).read_bytes()), folder / "F32.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _tensors(_download("model.safetensors", folder)):
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _speeds(program: Path, model: Path, libraries: Path | None) -> dict[str, float]:
    argv = [str(program), "-m", str(model), "-t", str(machine.cores()), "-r", "2", "-o", "json"]
    env = os.environ | ({"LD_LIBRARY_PATH": str(libraries)} if libraries else {})
    printed = subprocess.run(argv, env=env, check=True, capture_output=True).stdout
    return {
        "prompt" if row["n_prompt"] else "generation": row["avg_ts"] for row in json.loads(printed)
    }


def ratios(shipped: Path, native: Path, native_libraries: Path, folder: Path) -> dict[str, float]:
    """The median, over the rounds, of the shipped build's speed to the native one's."""
    whole, found = _convert(folder), defaultdict(list)
    builds = [(shipped / "llama-bench", None), (native, native_libraries)]
    for kind in QUANTISATIONS:
        model = folder / f"{kind}.gguf"
        argv = [str(shipped / "llama-quantize"), str(whole), str(model), kind]
        subprocess.run(argv, check=True, capture_output=True)
        for number in range(ROUNDS):
            order = reversed(builds) if number % 2 else builds
            speeds = {program: _speeds(program, model, libraries) for program, libraries in order}
            for test, speed in speeds[shipped / "llama-bench"].items():
                found[f"{kind} {test}"].append(speed / speeds[native][test])
    return {name: statistics.median(values) for name, values in found.items()}
