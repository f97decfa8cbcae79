import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from mtpfarm.build.toolchains import locks
from mtpfarm.build.toolchains.provision import native_prefix
from mtpfarm.build.toolchains.solve import solve
from mtpfarm.formats import names, packing
from mtpfarm.systems import host_platform
from mtpfarm.toolchain_kinds.conda import environment_of
from mtpfarm.verify.under_test.ports import reserved_port
from tests.support.command import mtpfarm


@dataclass
class Build:
    code: int
    output: str
    dist: Path
    archive: Path

    @property
    def report(self):
        return json.loads(names.report_beside(self.archive).read_bytes())

    def unpack(self, into):
        return packing.unpack(self.archive, into)


@pytest.fixture(scope="session")
def build_llama(tmp_path_factory):
    """Build real llama.cpp in an empty folder, once for each set of flags."""
    done = {}

    def build(*flags):
        if flags not in done:
            folder = tmp_path_factory.mktemp("build")
            executor = () if "--executor" in flags else ("--executor", "native")
            result = mtpfarm("build", *executor, *flags, cwd=folder)
            assert result.returncode in (0, 1), result.stderr
            last_line = (result.stderr if result.returncode else result.stdout).splitlines()[-1]
            archive = folder / last_line.rpartition("dist/: ")[2]
            done[flags] = Build(result.returncode, result.stdout, folder / "dist", archive)
        return done[flags]

    return build


@pytest.fixture
def port():
    with reserved_port() as number:
        yield number


@pytest.fixture
def lavapipe(real_farm, monkeypatch):
    """Make the locked software device the only Vulkan driver."""
    [driver] = native_prefix(real_farm, "lavapipe").glob("share/vulkan/icd.d/lvp_icd*.json")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(driver))


@pytest.fixture(scope="session")
def third_party(real_farm):
    """conda-forge's build 9222."""
    locked = solve(("llama.cpp ==9222 cpu*",), host_platform(), real_farm.cache_folder)
    environment = environment_of("llama-9222", host_platform(), locks.listing(locked.packages))
    executor = real_farm.runner("native").executor
    executor.prepare(environment)
    return executor.prefix(environment) / "bin/llama-server"
