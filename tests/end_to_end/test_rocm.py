"""ROCm with its runtime, from Debian's packages, in a container that has no ROCm."""

import json
import os
import re
import shutil
from pathlib import Path

import docker.errors
import pytest

from mtpfarm import files
from mtpfarm.backends.base import Driver
from mtpfarm.build.toolchains.locked import LockedToolchain
from mtpfarm.errors import UsageError
from mtpfarm.formats import names, packing
from mtpfarm.install.host import Host
from mtpfarm.verify.audit.archive import audit
from mtpfarm.verify.under_test.unpacked import unpack
from tests.support.command import mtpfarm, package
from tests.support.releases import Maintainer
from tests.support.reports import titles

pytestmark = [pytest.mark.full, pytest.mark.engine]

SID = os.environ.get("MTPFARM_TEST_SID_IMAGE") or "debian:sid-slim"
MOST_BYTES_FOR_ONE_CARD = 336e6
BUILD = ("build", "--variant", "rocm", "--executor", "docker")
TINY_PLUGIN = {
    "common/hook.cmake": """\
if(GGML_HIP)
  set(CMAKE_HIP_ARCHITECTURES ${GPU_TARGETS})
  enable_language(HIP)
  add_library(ggml-hip MODULE ggml/kernel.hip)
  target_link_libraries(ggml-hip hipblas)
endif()
""",
    "ggml/kernel.hip": """\
#include <hip/hip_runtime.h>
#include <hipblas/hipblas.h>
__global__ void fill(int *out) { *out = 1; }
void start(int *out) { fill<<<1, 1>>>(out); }
auto *multiply = &hipblasSgemm;
""",
}


def with_debians_toolchain(data, base_image):
    """As the variant's own, so that the archive is not narrowed and can be published."""
    data["base_image"] = base_image
    data["toolchains"]["debian"]["image"] = SID
    data["toolchains"]["debian"]["runtime"]["container"]["image"] = SID
    data["plugins"]["rocm"] |= {"toolchain": "debian", "other_toolchains": []}
    data["variants"]["rocm"]["gpu"]["archs"] = ["gfx1151", "gfx1201"]


@pytest.fixture
def loads_with_no_rocm(engine, tiny, base_image, tmp_path):
    """It checks a folder that has the archive and the runtime for gfx1151 alone."""
    with_debians_toolchain(tiny.data, base_image)
    executor = (farm := tiny.farm()).runner("docker").executor
    executor.prepare(debian := LockedToolchain.of(farm.project, "debian", "linux-x64").environment)
    files.copy(Path(__file__).parents[1] / "support/rocm_probe.c", tmp_path / "probe/probe.c")
    glibc = tiny.data["variants"]["rocm"]["limits"]["host_libraries"]

    def run(image, script, *volumes):
        mounts = [f"{tmp_path / 'probe'}:/probe", *volumes]
        options = {"volumes": mounts, "network_mode": "none", "remove": True}
        return engine.containers.run(image, ["sh", "-c", script], **options).decode()

    def check(folder):
        run(executor.image(debian), "gcc -rdynamic -o /probe/run /probe/probe.c")
        mount = f"{folder.resolve()}:/app:ro"
        loaded = run(SID, "ldd -r /app/libggml-hip.so /app/libamd_comgr.so.3 2>&1", mount)
        assert "librocblas.so.5 => /app/librocblas.so.5" in loaded
        assert set(re.findall(r"(\S+) => (?!/app/)", loaded)) <= set(glibc)
        assert "undefined" not in loaded
        found = run(SID, "/probe/run /app gfx1151", mount)
        assert re.fullmatch(r"kernel files: [1-9]\d*\nbundles: (\d\d+) of \1\ncompiles: 1\n", found)
        with pytest.raises(docker.errors.ContainerError, match="Cannot read /app/rocblas/"):
            run(SID, "/probe/run /app gfx1201", mount)

    return check


def test_the_real_runtime_serves_a_tiny_plugin(tiny, loads_with_no_rocm, tmp_path):
    patch = tiny.add_patch("0001-plugin.patch", TINY_PLUGIN)
    archive = package(tiny, *BUILD, "--minimal")
    whole = unpack(archive, tmp_path / "whole")
    checks = audit(whole.folder, whole.manifest, whole.packed)
    assert [check.detail for check in checks if check.faults] == []
    assert {"librocblas5", "libllvm22"} <= set(whole.manifest.toolchains["debian"].shipped)
    assert "MIT" in (whole.folder / "licenses/runtime/librocblas5.txt").read_text()

    runtime = names.companion_beside(archive, "rocm-gfx1151")
    assert runtime.stat().st_size < MOST_BYTES_FOR_ONE_CARD / 2
    packing.unpack_over(
        runtime, folder := packing.unpack(archive, tmp_path / "one"), tmp_path / "r"
    )
    loads_with_no_rocm(folder)

    patch.unlink()
    solving = TINY_PLUGIN["ggml/kernel.hip"].replace("Sgemm", "Sgetrf")
    tiny.add_patch("0001-plugin.patch", TINY_PLUGIN | {"ggml/kernel.hip": solving})
    refused = mtpfarm(*BUILD, "--minimal", "--step", "package", cwd=tiny.folder)
    assert "calls hipblasSgetrf, and so needs librocsolver.so.0" in refused.stderr


def test_the_real_plugin_is_published_and_installed_with_one_familys_runtime(
    loads_with_no_rocm, real_farm, base_image, engine, monkeypatch, tmp_path
):
    monkeypatch.setenv("MTPFARM_CACHE", str(real_farm.cache_folder))
    monkeypatch.setenv("MTPFARM_SOURCE", "pypi")
    maintainer = Maintainer.of_real_builds(tmp_path / "maintainer", real_farm, base_image)
    with_debians_toolchain(maintainer.data, base_image)
    maintainer.save()
    built = maintainer.run(*BUILD)
    assert built.returncode == 0, built.stdout + built.stderr
    archive = maintainer.folder / built.stdout.splitlines()[-1]
    report = json.loads(names.report_beside(archive).read_bytes())
    assert {"audit: device code", "audit: rocBLAS"} <= set(titles(report, "passed"))

    where = ("--to", store := str(tmp_path / "store"), "--key", maintainer.secret)
    published = maintainer.run("publish", "--variant", "rocm", *where)
    assert published.returncode == 0, published.stderr
    [release] = maintainer.index(store).releases
    [entry] = release.archives
    one, other = (each.name for each in entry.runtimes)
    size = sum(release.files[name].size for name in (entry.name, one))
    assert size <= MOST_BYTES_FOR_ONE_CARD

    def install(glibc):
        drivers = {"hip": Driver(archs=("gfx1151",))}
        host = Host(platform="linux-x64", version=glibc, drivers=drivers)
        return maintainer.install(store, tmp_path / "prefix", host)

    with pytest.raises(UsageError, match=f"it needs glibc {entry.glibc}"):
        install("2.41")
    Path(store, release.tag, other).unlink()
    loads_with_no_rocm(install(entry.glibc))
    shutil.rmtree(store)

    # This runs the basic routes on the CPU, on a base that has only curl added.
    made = maintainer.run("image", "--variant", "rocm")
    assert made.returncode == 0, made.stdout + made.stderr
    name = made.stdout.splitlines()[-1]
    options = {"environment": ["LD_DEBUG=files"], "network_mode": "none", "stderr": True}
    printed = engine.containers.run(name, ["--list-devices"], remove=True, **options)
    assert b"calling init: /app/libggml-hip.so" in printed
    engine.images.remove(name)
