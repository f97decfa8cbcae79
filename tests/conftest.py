import os
import secrets
import signal
import subprocess
import sys

import docker
import pytest
from hypothesis import HealthCheck, settings

from mtpfarm import files, locations
from mtpfarm.build.farm import Farm
from mtpfarm.build.toolchains.locked import LockedToolchain
from mtpfarm.build.toolchains.provision import native_prefix
from mtpfarm.events import Silent
from mtpfarm.matrix.project import Project
from mtpfarm.release import wheel
from mtpfarm.systems import host_platform
from mtpfarm.verify.checks import prerequisites
from tests.support.github_issues import GitHubWithIssues
from tests.support.needs import give_up
from tests.support.registry import running_registry
from tests.support.releases import Maintainer
from tests.support.s3 import BUCKET, seaweed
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
# No test may reach the user's accounts, keys or caches.
for name in list(os.environ):
    if name.startswith(("AWS_", "MTPFARM_REMOTE", "MTPFARM_SIGNING", "MTPFARM_KEY", "GH_TOKEN")):
        del os.environ[name]
# Nor may the tasks that they run write to the page of the job that runs them.
os.environ.pop("GITHUB_ACTIONS", None)
os.environ.pop("GITHUB_SERVER_URL", None)
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GITHUB_API_URL": "http://127.0.0.1:9",
    "GITHUB_TOKEN": "",
}
# A shell starts a background job with Ctrl-C ignored, which the tests' commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
if os.name == "posix":
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
# Real builds use the user's cache, so that what `build` compiled is not compiled again.
REAL_CACHE = locations.cache()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share real builds or the engine run in turn, and all others beside them."""
    for item in items:
        if "build_llama" in item.fixturenames or item.get_closest_marker("engine"):
            item.add_marker(pytest.mark.xdist_group("in turn"))


def pytest_runtest_setup(item):
    for marker, fits in (("posix", os.name == "posix"), ("linux", sys.platform == "linux")):
        if item.get_closest_marker(marker) and not fits:
            pytest.skip(f"it needs {marker}")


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
def gcc_prefix(real_farm):
    return native_prefix(real_farm, "gcc")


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
    if missing := prerequisites.missing_image(named):
        give_up(f"it needs {missing}")
    return prerequisites.oldest_image(named)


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


@pytest.fixture(scope="session")
def s3_endpoint(real_farm, tmp_path_factory):
    weed = native_prefix(real_farm, "development") / "bin/weed"
    with seaweed(weed, tmp_path_factory.mktemp("seaweed")) as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The address of an empty prefix on a real S3 server."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return f"s3://{BUCKET}/{secrets.token_hex(4)}/releases"


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def repository(registry, tmp_path, monkeypatch):
    """An empty one on a real registry, to which Docker's tools are logged in."""
    monkeypatch.setenv("DOCKER_CONFIG", registry.write_login(tmp_path / "docker"))
    return f"{registry.host}/{secrets.token_hex(4)}/llama.cpp"


@pytest.fixture
def github(monkeypatch):
    with GitHubWithIssues() as stand_in:
        monkeypatch.setenv("GITHUB_API_URL", stand_in.url)
        monkeypatch.setenv("GITHUB_TOKEN", stand_in.token)
        yield stand_in


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.real), "github"])
def address(request, tmp_path):
    """Of an empty store of each kind."""
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    if request.param == "github":
        return request.getfixturevalue("github").address
    return str(tmp_path / "store")


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("mtpfarm.stores.base.FIRST_PAUSE_SECONDS", 0.01)


@pytest.fixture(scope="session")
def real_wheel(tmp_path_factory):
    return wheel.make(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def maintainer(tmp_path, real_wheel, monkeypatch):
    def made_once(folder):
        files.copy(real_wheel, folder / real_wheel.name)
        return folder / real_wheel.name

    monkeypatch.setattr(wheel, "make", made_once)
    return Maintainer(tmp_path / "maintainer")


@pytest.fixture
def folder(tmp_path):
    """A store that is a folder."""
    return tmp_path / "store"
