"""How the device checks judge what programs print. The full tests use a real device."""

import pytest

from mtpfarm.formats.manifest import DEVICE_TEST, Gpu
from mtpfarm.formats.report import Level, Status
from mtpfarm.verify.checks import device
from mtpfarm.verify.under_test.unpacked import Unpacked
from tests.support.manifests import manifest_of

pytestmark = pytest.mark.posix

CARD = device.Found("CUDA0", "NVIDIA H100", {})


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def find(folder, body, api):
    manifest = manifest_of(folder, gpu=Gpu(api=api, plugin="libgpu.so"))
    return device.find(Unpacked(program=script(folder / "llama-server", body), manifest=manifest))


def test_a_card_of_the_archives_own_api_is_taken(tmp_path):
    lines = [
        "  Vulkan0: Radeon (RADV) (8 MiB, 8 MiB free)",
        "  CUDA0: NVIDIA H100 (9 MiB, 1 MiB free)",
    ]
    _, found = find(tmp_path, "\n".join(f"echo '{line}'" for line in lines), "cuda")
    assert (found, found.level) == (CARD, Level.HARDWARE)


def test_no_device_fails_although_the_server_exits_well(tmp_path):
    check, found = find(tmp_path, "echo '  (none)'", "hip")
    assert (check.status, found) == (Status.FAILED, None)
    assert "lists no ROCm device" in check.detail


@pytest.mark.parametrize(
    "body",
    [
        "echo '  Vulkan0: llvmpipe (LLVM 15) (8 MiB, 8 MiB free)'",
        "[ -z $GGML_VK_VISIBLE_DEVICES ] || echo '  Vulkan0: Any (8 MiB, 8 MiB free)'",
    ],
)
def test_a_software_device_is_never_called_hardware(tmp_path, body):
    assert find(tmp_path, body, "vulkan")[1].level is Level.SOFTWARE


def test_offloaded_layers_and_host_buffers_are_no_memory_on_the_device():
    log = "offloaded 6/6 layers to GPU\n CUDA_Host model buffer size = 3.00 MiB\n"
    assert device.buffer_mib(log + " CUDA0 model buffer size =     0.00 MiB", "CUDA0") == 0
    assert device.buffer_mib(log + " CUDA0 model buffer size =     2.50 MiB", "CUDA0") == 2.5


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        ("echo '  7/7 tests passed'", Status.PASSED, "7 cases equal"),
        ("echo '  0/0 tests passed'", Status.FAILED, "no case ran"),
        ("echo 'MUL_MAT(m=1): FAIL'; echo 6/7 tests passed; exit 1", Status.FAILED, "MUL_MAT(m=1)"),
        ("echo '  7/7 tests passed'; kill -SEGV $$", Status.FAILED, "Segmentation fault"),
    ],
)
def test_an_operation_must_run_cases_and_pass_them(tmp_path, body, status, detail):
    script(tmp_path / DEVICE_TEST, body)
    check = device.operation(tmp_path, CARD, "MUL_MAT")
    assert (check.status, detail in check.detail) == (status, True)
