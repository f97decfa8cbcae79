"""The device code that a plugin really holds, against what its manifest promises."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

from mtpfarm import files
from mtpfarm.archive.manifest import Gpu
from mtpfarm.archive.report import Check, Status, outcome
from mtpfarm.verify import elf, macho, pe
from mtpfarm.verify.binary import DamagedError

_FATBIN = struct.Struct("<IHHQ")  # magic, version, size of this header, size of its entries
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_FATBIN_ENTRY = struct.Struct("<HHIQ12xI")  # kind, version, header size, payload size, architecture
_FATBIN_KINDS = {1: "PTX for", 2: "native code for"}
_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_BUNDLE_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the target's name
_SPIRV_EXTENSION = re.compile(rb"\x0a\x00[\x02-\x20]\x00(SPV_\w+)\x00")  # an OpExtension


def faults(folder: Path, gpu: Gpu) -> Iterator[str]:
    plugin = min(folder.glob(gpu.plugin), default=None)
    if plugin is None or not plugin.is_file():
        yield f"there is no {gpu.plugin}"
        return
    try:
        yield from (f"{plugin.name} {fault}" for fault in _CHECKS[gpu.api](plugin, gpu))
    except (DamagedError, struct.error):
        yield f"{plugin.name} has damaged device code"
    except KeyError:
        yield f"this mtpfarm cannot read code for {gpu.api}. Upgrade it"


def blas_check(group: str, gpu: Gpu) -> Check:
    """Without its kernels, the server aborts on that card when it first multiplies with rocBLAS."""
    name = f"rocBLAS of {gpu.runtime} {gpu.runtime_version}"
    lacking = [arch for arch in gpu.archs if arch not in (gpu.blas_archs or ())]
    problems = [f"{name} has no kernels for {', '.join(lacking)}"] if lacking else []
    check = outcome(group, "rocBLAS", problems, f"{name} has kernels for each target")
    if lacking and set(lacking) <= set(gpu.blas_lacks):
        return check.model_copy(update={"status": Status.KNOWN_LIMIT, "faults": ()})
    return check


def summary(gpu: Gpu) -> str:
    held = [*gpu.archs, *(f"PTX {arch}" for arch in gpu.ptx), *gpu.shader_features]
    return f"holds {', '.join(held) or 'its shaders'}"


def fatbins(section: bytes) -> Iterator[set[str]]:
    """What nvcc embedded for each source file."""
    start = 0
    while (start := section.find(_FATBIN_MAGIC, start)) >= 0:
        _, _, header, size = _FATBIN.unpack_from(section, start)
        at, start = start + header, start + max(header, _FATBIN.size) + size
        held = set()
        while at < start:
            kind, _, header, payload, arch = _FATBIN_ENTRY.unpack_from(section, at)
            if kind in _FATBIN_KINDS and payload:
                held.add(f"{_FATBIN_KINDS[kind]} {arch}")
            at += max(header, _FATBIN_ENTRY.size) + payload
        yield held


def offload_bundles(section: bytes) -> Iterator[set[str]]:
    """What clang embedded for each source file."""
    for bundle in re.finditer(_BUNDLE_MAGIC, section):
        (count,), at = struct.unpack_from("<Q", section, bundle.end()), bundle.end() + 8
        held = set()
        for _ in range(count):
            _, size, length = _BUNDLE_ENTRY.unpack_from(section, at)
            at += _BUNDLE_ENTRY.size + length
            if size and (target := re.search(rb"gfx[0-9a-f]+", section[at - length : at])):
                held.add(f"native code for {target[0].decode()}")
        yield held


def _compared(units: list[set[str]], due: set[str]) -> Iterator[str]:
    """Every source file must have each, or some kernels would be missing on that card."""
    for code in sorted(due):
        lacking = sum(code not in unit for unit in units)
        if lacking == len(units):
            yield f"has no {code}"
        elif lacking:
            yield f"has no {code} in {lacking} of its {len(units)} parts"
    for code in sorted(set().union(*units) - due):
        yield f"has {code}, which the manifest does not list"


def _cuda(plugin: Path, gpu: Gpu) -> Iterator[str]:
    # A fatbin gives 120a as 120.
    due = {
        f"{_FATBIN_KINDS[kind]} {arch.rstrip('af')}"
        for kind, archs in ((1, gpu.ptx), (2, gpu.archs))
        for arch in archs
    }
    section = pe.section if files.is_pe(plugin) else elf.section
    return _compared(list(fatbins(section(plugin, ".nv_fatbin"))), due)


def _hip(plugin: Path, gpu: Gpu) -> Iterator[str]:
    due = {f"native code for {arch}" for arch in gpu.archs}
    return _compared(list(offload_bundles(elf.section(plugin, ".hip_fatbin"))), due)


def _vulkan(plugin: Path, gpu: Gpu) -> Iterator[str]:
    used = {name.decode() for name in _SPIRV_EXTENSION.findall(plugin.read_bytes())}
    return (f"has no shader with {name}" for name in gpu.shader_features if name not in used)


def _metal(plugin: Path, _: Gpu) -> Iterator[str]:
    if not macho.section(plugin, "__ggml_metallib"):
        yield "has no shaders embedded"


_CHECKS = {"cuda": _cuda, "hip": _hip, "vulkan": _vulkan, "metal": _metal}
