"""Real builds of the GPU variants. CUDA is built for 61, which compiles soonest."""

import json
import subprocess
from pathlib import Path

import pytest

from mtpfarm import backends
from mtpfarm.build.packaging import limits
from mtpfarm.build.toolchains.provision import native_prefix
from mtpfarm.formats import names
from mtpfarm.formats.manifest import Gpu
from mtpfarm.systems.linux import elf
from mtpfarm.verify.audit import device_code
from mtpfarm.verify.under_test.unpacked import unpack
from tests.support import images
from tests.support.command import mtpfarm
from tests.support.reports import titles

pytestmark = pytest.mark.full

TINY_PLUGIN = """\
if(GGML_CUDA)
  enable_language(CUDA)
  add_library(ggml-cuda MODULE ggml/src/ggml-cuda/k.cu)
endif()
"""
TINY_KERNEL = """\
#define TEXT(...) #__VA_ARGS__
#define EXPANDED(...) TEXT(__VA_ARGS__)
const char *compiled = "compiled for " EXPANDED(__CUDA_ARCH_LIST__) ".";
__global__ void fill(int *out) { *out = 1; }
"""


@pytest.fixture
def vulkan(build_llama, base_image):
    return build_llama("--variant", "vulkan", "--executor", "docker", "--base-image", base_image)


@pytest.fixture
def cuda(build_llama):
    return build_llama("--variant", "cuda-12.4", "--gpu-archs", "61")


@pytest.mark.parametrize("variant", ["vulkan", "cuda"])
def test_the_host_checks_pass_with_no_gpu(request, variant):
    built = request.getfixturevalue(variant)
    assert (built.code, built.archive.parent) == (0, built.dist), built.output
    assert "audit: device code" in titles(built.report, "passed")
    assert built.report["level"] == "audited"


def test_insisting_on_a_gpu_that_is_absent_fails_and_says_why(cuda):
    if not backends.missing_gpu("cuda"):
        pytest.skip("this machine has that GPU")
    result = mtpfarm("verify", cuda.archive, "--device")
    assert (result.returncode, "would run on the CPU" in result.stderr) == (1, True)


def test_vulkan_passes_the_device_checks_and_its_report_keeps_the_rest(vulkan, lavapipe):
    result = mtpfarm("verify", vulkan.archive, "--device", "--save", "--json")
    assert result.returncode == 0, result.stdout
    ran = json.loads(result.stdout)
    assert ran["level"].startswith("run on")
    expected = {
        "device: MUL_MAT_ID",
        "device: computes the graph",
        "routes on the device: slot copy",
    }
    assert expected | {"routes on the device: sequences"} <= set(titles(ran, "passed"))
    assert (vulkan.report["level"], vulkan.report["device"]) == (ran["level"], ran["device"])
    assert "requests: long chat" in titles(vulkan.report, "passed")


def test_the_cuda_plugin_binds_every_symbol_under_glibc_2_28(cuda, real_farm, tmp_path):
    unpacked = unpack(cuda.archive, tmp_path)
    assert unpacked.packed[1] == names.companion_beside(cuda.archive, "cudart")
    assert "NVIDIA" in (unpacked.folder / "licenses/nvidia-cublas.txt").read_text(errors="replace")
    # NVIDIA's stub stands in for the driver.
    prefix, glibc = native_prefix(real_farm, "cuda-12.4"), unpacked.tests / "glibc"
    (glibc / "libcuda.so.1").symlink_to(next(prefix.glob("targets/*/lib/stubs/libcuda.so")))
    (glibc / "libgcc_s.so.1").symlink_to(prefix / "lib/libgcc_s.so.1")
    loader = [*glibc.glob("ld-linux-*"), "--inhibit-cache", "--library-path", glibc]
    env = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    argv = [*loader, unpacked.folder / "libggml-cuda.so"]
    result = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert f"libcublasLt.so.12 => {unpacked.folder}" in result.stdout
    assert (result.stderr, "not found" in result.stdout) == ("", False)


@pytest.mark.parametrize("name", ["cuda-12.4", "cuda-13"])
def test_the_matrix_names_all_that_nvidias_runtime_needs(real_farm, name):
    target, libraries = real_farm.project.target(name), native_prefix(real_farm, name) / "lib"
    needed = {
        library
        for shipped in target.runtime.companion.libraries
        for library in elf.read(libraries / shipped).needed
    }
    assert "libc.so.6" in needed
    assert needed - set(limits.limits(target).host_libraries) == set()


@pytest.mark.parametrize("name", ["cuda-12.4", "cuda-13"])
def test_the_audit_reads_all_that_nvcc_writes_for_a_release(real_farm, tmp_path, name):
    prefix, gpu = native_prefix(real_farm, name), real_farm.project.target(name).gpu
    (tmp_path / "k.cu").write_text("__global__ void k(int *a) { *a = 1; }")
    argv = [prefix / "bin/nvcc", "-ccbin", prefix / "bin/x86_64-conda-linux-gnu-g++", "-c", "k.cu"]
    argv += [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in gpu.native]
    argv += [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in gpu.ptx]
    subprocess.run(argv, cwd=tmp_path, check=True)
    promised = Gpu(api="cuda", plugin="k.o", archs=gpu.native, ptx=gpu.ptx)
    assert list(device_code.faults(tmp_path, promised)) == []
    wrong = promised.model_copy(update={"ptx": ("80", *gpu.ptx)})
    assert list(device_code.faults(tmp_path, wrong)) == ["k.o has no PTX for 80"]


@pytest.mark.parametrize(
    ("line", "compiled"),
    [
        ("#define GGML_CUDA_CC_AMPERE_GA10X 860", "800"),
        ("// if (info.cc != GGML_CUDA_CC_AMPERE_GA10X) {", "800"),
        ("#if __CUDA_ARCH__ == GGML_CUDA_CC_AMPERE_GA10X\n#endif", "800,860"),
        ("#if __CUDA_ARCH__ >= 860\n#endif", "800,860"),
    ],
)
def test_86_comes_from_the_ptx_of_80_unless_ggml_tells_them_apart(compilable, line, compiled):
    compilable.add_patch(
        "0001-plugin.patch",
        {"common/hook.cmake": TINY_PLUGIN, "ggml/src/ggml-cuda/k.cu": f"{line}\n{TINY_KERNEL}"},
    )
    flags = ("--variant", "cuda-12.4", "--gpu-archs", "80,86", "--step", "plugin-cuda-12.4")
    built = mtpfarm("build", *flags, "--executor", "native", cwd=compilable.folder)
    assert built.returncode == 0, built.stderr
    folder = Path(built.stdout.strip(), "bin")
    assert f"compiled for {compiled}.".encode() in (folder / "libggml-cuda.so").read_bytes()
    promised = Gpu(api="cuda", plugin="libggml-cuda.so", archs=("80", "86"))
    assert list(device_code.faults(folder, promised)) == []


@pytest.mark.parametrize("name", ["cuda-12.4", "cuda-13"])
def test_cmake_configures_in_the_cuda_image(real_farm, engine, base_image, tmp_path, name):
    image = images.build_image(engine, base_image, tmp_path, name, "--variant", name)
    plan = real_farm.plan(real_farm.project.target(name))
    real_farm.store.export(plan.tree, tmp_path / "src", "")
    volumes = [f"{tmp_path / 'src'}:/work/src:ro"]
    printed = engine.containers.run(
        image, ["sh", "configure.sh"], volumes=volumes, network_mode="none", remove=True
    )
    assert b"Including CUDA backend" in printed
    assert b"Build files have been written" in printed
    assert b"80-real;89-real" in printed  # the pin's ggml does not tell 86 from 80
