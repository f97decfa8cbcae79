"""The whole CUDA 12.4 archive, from `build` to `install`. With an empty cache it takes hours."""

import json
import shutil

import pytest

from mtpfarm.backends.base import Driver
from mtpfarm.formats import names
from mtpfarm.formats.manifest import MANIFEST, Manifest
from mtpfarm.install.choice import choose
from mtpfarm.install.host import Host
from tests.support.releases import Maintainer
from tests.support.reports import titles

pytestmark = [pytest.mark.full, pytest.mark.engine]

VARIANT = ("--variant", "cuda-12.4")
NATIVE = ("61", "70", "75", "80", "86", "89", "90")
RUNTIME = ("libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12")
OF_THE_HOST = ("libcuda.so.1", "libgcc_s.so.1")


def test_it_passes_the_gate_and_is_published_and_installed_with_its_runtime(
    real_farm, base_image, engine, registry, repository, tmp_path
):
    maintainer = Maintainer.of_real_builds(tmp_path / "maintainer", real_farm, base_image)

    def last_line(*arguments):
        result = maintainer.run(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.splitlines()[-1]

    archive = maintainer.folder / last_line("build", *VARIANT, "--executor", "native")
    report = json.loads(names.report_beside(archive).read_bytes())
    assert "audit: device code" in titles(report, "passed")

    engine.images.remove(last_line("image", *VARIANT))
    where = ("--to", store := str(tmp_path / "store"), "--key", maintainer.secret)
    last_line("publish", *VARIANT, *where, "--images", repository)
    assert "server-cuda" in registry.tags(repository)
    shutil.rmtree(maintainer.dist)

    [release] = maintainer.index(store).releases
    runtime = names.companion_beside(archive, "cudart").name
    libraries = {name: name for name in OF_THE_HOST}
    for card in (*NATIVE, "120"):
        drivers = {"cuda": Driver("525.60.13", (card,))}
        host = Host(platform="linux-x64", version="2.28", drivers=drivers, libraries=libraries)
        assert choose(release, host, None).runtimes == (runtime,)

    source = ("--source", store, "--pubkey", maintainer.public)
    last_line("install", *VARIANT, *source, "--prefix", tmp_path / "prefix")
    installed = tmp_path / "prefix/current"
    gpu = Manifest.read(installed / MANIFEST).gpu
    assert (gpu.archs, gpu.ptx) == (NATIVE, ("90",))
    assert [name for name in RUNTIME if not (installed / name).is_file()] == []
