import os
import subprocess

import docker
import pytest
from hypothesis import HealthCheck, settings

from mtpfarm import locations
from mtpfarm.compile.toolchain import LockedToolchain
from mtpfarm.events import Silent
from mtpfarm.matrix.project import Project, host_platform
from mtpfarm.pipeline.farm import Farm
from mtpfarm.verify import means
from tests.support.needs import give_up
from tests.support.tiny import TinyProject

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

os.environ["MTPFARM_SOURCE"] = "pypi"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Real builds use the user's cache, so that what `build` compiled is not compiled again.
REAL_CACHE = locations.cache()


@pytest.fixture(autouse=True)
def private_cache(request, tmp_path, monkeypatch):
    if not any(request.node.get_closest_marker(name) for name in ("real", "full")):
        monkeypatch.setenv("MTPFARM_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    project = TinyProject(tmp_path / "project")
    monkeypatch.setenv("MTPFARM_SOURCE", "git")
    monkeypatch.setenv("MTPFARM_CACHE", str(project.cache))
    return project


@pytest.fixture
def compilable(tiny, gcc_prefix):
    """The tiny project with a cache of its own, but the real toolchain, installed once."""
    tiny.cache.mkdir()
    (tiny.cache / "toolchains").symlink_to(gcc_prefix.parent)
    return tiny


@pytest.fixture(scope="session")
def gcc(real_farm):
    return LockedToolchain.of(real_farm.project, "gcc", host_platform()).environment


@pytest.fixture(scope="session")
def gcc_prefix(real_farm, gcc):
    executor = real_farm.runner("native").executor
    executor.prepare(gcc)
    return executor.prefix(gcc)


@pytest.fixture(scope="session")
def real_farm():
    return Farm(Project.load(locations.defaults() / "matrix.yaml"), Silent(), REAL_CACHE)


@pytest.fixture(scope="session")
def engine():
    try:
        client = docker.from_env(timeout=30)
    except docker.errors.DockerException as error:
        give_up(f"no Docker Engine answers: {error}")
    yield client
    client.close()


@pytest.fixture(scope="session")
def base_image(engine, real_farm):
    return os.environ.get("MTPFARM_TEST_BASE_IMAGE") or real_farm.project.matrix.base_image


@pytest.fixture(scope="session")
def oldest_image(engine, real_farm):
    named = real_farm.project.matrix.variants["cpu"].limits.oldest_image
    if missing := means.missing_image(named):
        give_up(f"it needs {missing}")
    return means.oldest_image(named)


@pytest.fixture
def compile_c(gcc_prefix, tmp_path):
    """Make a small real ELF file in the folder `archive`."""
    tools = gcc_prefix / "bin"
    [gcc] = tools.glob("*-linux-gnu-gcc")

    def compile_c(name, source, *flags, rpath="$ORIGIN"):
        path = tmp_path / "archive" / name
        path.parent.mkdir(exist_ok=True)
        argv = [gcc, "-fPIC", "-o", path, "-xc", "-", f"-L{path.parent}", *flags]
        subprocess.run(argv, input=source, text=True, check=True)
        change = ["--remove-rpath"] if rpath is None else ["--set-rpath", rpath]
        subprocess.run([tools / "patchelf", *change, path], check=True)
        return path

    return compile_c
