"""The examples of docs/run/serving.md, as far as they run on Linux."""

import os
import plistlib
import re
import shlex
import subprocess

import pytest
import requests
import yaml

from mtpfarm import files, locations, processes
from mtpfarm.verify.canary import models
from tests.support.command import mtpfarm, wait_for
from tests.support.needs import program

pytestmark = pytest.mark.real

GUIDE = (locations.checkout() / "docs/run/serving.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def home(build_llama, tmp_path):
    """With a real archive installed in its default prefix, and a model."""
    home = tmp_path / "home"
    archive = build_llama("--minimal").archive
    result = mtpfarm("install", "--archive", archive, HOME=str(home), XDG_DATA_HOME="")
    assert result.returncode == 0, result.stderr
    files.copy(models.CanaryFolder(tmp_path).files(models.hybrid)["-m"], home / "models/MODEL.gguf")
    return home


def test_systemd_takes_the_units_while_a_server_is_installed(home, tmp_path):
    units = dict(re.findall(r"# (\S+)\n([^#]*)", EXAMPLES["ini"]))
    for name, text in units.items():
        (tmp_path / name).write_text(text)
    files.write(client := home / ".local/share/mtpfarm/bin/mtpfarm", b"#!/bin/sh\n")
    client.chmod(0o755)
    assert len(units) == 3
    argv = [program("systemd-analyze"), "--user", "verify", *(tmp_path / name for name in units)]
    env = {"HOME": str(home), "XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert (result.returncode, "llama-" in result.stderr) == (0, False), result.stderr
    assert mtpfarm("uninstall", "--prefix", home / ".local/share/mtpfarm").returncode == 0
    assert subprocess.run(argv, env=env).returncode


def test_llama_swaps_command_starts_a_server_that_lists_its_model(home, port):
    command = yaml.safe_load(EXAMPLES["yaml"])["models"]["my-model"]["cmd"]
    argv = shlex.split(command.replace("${PORT}", str(port)).replace("/home/YOU", os.fspath(home)))
    session = requests.Session()
    session.trust_env = False

    def is_healthy():
        try:
            return session.get(f"http://127.0.0.1:{port}/health").ok
        except requests.ConnectionError:
            return False

    with processes.running(argv, output=subprocess.DEVNULL, politely=False):
        wait_for(is_healthy)
        [model] = session.get(f"http://127.0.0.1:{port}/v1/models").json()["data"]
    assert model["id"].endswith("MODEL.gguf")


def test_the_launchd_file_is_a_property_list():
    arguments = plistlib.loads(EXAMPLES["xml"].encode())["ProgramArguments"]
    assert arguments[0].endswith("/mtpfarm/current/llama-server")
