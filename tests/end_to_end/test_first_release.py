"""The first released mtpfarm, taken from git, shares a store and a prefix with this one."""

import os
import subprocess
import sys
import tarfile

import pytest

from mtpfarm import locations
from mtpfarm.source.git import git
from tests.support.command import mtpfarm

pytestmark = pytest.mark.full

COMMIT = "37e5242"
PUBLISH = """
import pathlib, sys
from tests.support.releases import Maintainer
maintainer = Maintainer(pathlib.Path(sys.argv[1]))
maintainer.add_required()
maintainer.publish(sys.argv[2])
"""


@pytest.fixture(scope="session")
def old_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    git(locations.checkout(), "archive", "--output", folder / "tree.tar", COMMIT)
    with tarfile.open(folder / "tree.tar") as tar:
        tar.extractall(folder, filter="data")
    dropped_since = ["install", "--quiet", "--target", folder / "site", "pyelftools"]
    subprocess.run([sys.executable, "-m", "pip", *dropped_since], check=True)
    path = os.pathsep.join(str(folder / name) for name in ("src", "site"))

    def run(*arguments):
        argv = [sys.executable, *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": path}
        return subprocess.check_output(argv, cwd=folder, env=env, text=True)

    assert str(folder) in run("-c", "import mtpfarm; print(mtpfarm.__file__)")
    return run


def test_its_store_takes_a_new_release_which_it_installs(old_python, build_llama, folder, tmp_path):
    old_python("-c", PUBLISH, tmp_path / "old", folder)
    built, key = build_llama("--pin", "1.0"), tmp_path / "old/keys/release"
    flags = ("--variant", "cpu", "--to", folder, "--key", f"{key}.key")
    result = mtpfarm("publish", *flags, cwd=built.dist.parent)
    assert result.returncode == 0, result.stderr

    flags = ("--source", folder, "--pubkey", f"{key}.pub", "--prefix", tmp_path / "prefix")
    server = old_python("-m", "mtpfarm", "install", *flags).splitlines()[-1].split()[0]
    version = subprocess.run([server, "--version"], capture_output=True, text=True)
    assert built.report["build_string"] in version.stderr

    again = mtpfarm("install", *flags)
    assert (again.returncode, "installed already" in again.stderr) == (0, True)
    assert "is up to date" in mtpfarm("update", "--prefix", tmp_path / "prefix").stdout
