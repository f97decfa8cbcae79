"""Run the commands of the README and of docs/first-chat.md. Only addresses and models differ."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import requests

from mtpfarm import files, locations, processes
from mtpfarm.source.git import git
from mtpfarm.verify.canary import models
from tests.support.browser import browser_page
from tests.support.command import mtpfarm, wait_for
from tests.support.manual import ROOT, commands_of
from tests.support.needs import program

README, FIRST_CHAT = commands_of(ROOT / "README.md"), commands_of(ROOT / "docs/first-chat.md")


class Reader:
    """A new user, with one terminal for the server and one for the rest."""

    def __init__(self, folder, port):
        self.home, self.clone = folder / "home", folder / "clone"
        self.home.mkdir()
        self.port, self.server = port, ExitStack()
        model = models.CanaryFolder(folder).files(models.hybrid)["-m"]
        self.replacements = {
            "8080": str(self.port),
            r"-hf \S+|-m MODEL\.gguf": f"-m {model}",
            "/path/to/llama-server": "~/.local/share/mtpfarm/current/llama-server",
        }
        self._env = os.environ | {"HOME": str(self.home), "MTPFARM_CACHE": str(locations.cache())}
        self._env |= {"XDG_DATA_HOME": "", "PYTHONPATH": "", "no_proxy": "127.0.0.1"}

    def run(self, line):
        for pattern, text in self.replacements.items():
            line = re.sub(pattern, text, line)
        argv = ["bash", "-o", "pipefail", "-c", line]
        if not re.match(r"\S*llama-server ", line):
            ended = subprocess.run(argv, cwd=self.clone, env=self._env, capture_output=True)
            assert ended.returncode == 0, (line, ended.stdout[-2000:], ended.stderr[-2000:])
            return ended.stdout
        self.server.close()
        started = processes.running(argv, env=self._env, output=subprocess.DEVNULL, politely=False)
        self.server.enter_context(started)
        return wait_for(self._is_healthy)

    def _is_healthy(self):
        with requests.Session() as session:
            session.trust_env = False
            try:
                return session.get(f"http://127.0.0.1:{self.port}/health").ok
            except requests.ConnectionError:
                return False


@pytest.fixture
def reader(tmp_path, port):
    program("curl")
    new = Reader(tmp_path, port)
    with new.server:
        yield new


@pytest.mark.real
def test_the_first_chat_shows_drafts_with_mtp_on_and_none_without(reader, build_llama):
    reader.clone.mkdir()
    archive = build_llama("--minimal").archive
    installed = mtpfarm("install", "--archive", archive, HOME=str(reader.home), XDG_DATA_HOME="")
    assert installed.returncode == 0, installed.stderr
    with_mtp, ask, without_mtp = FIRST_CHAT[3:]
    for start in (with_mtp, without_mtp):
        reader.run(start)
        reply = json.loads(reader.run(ask))
        assert reply["choices"][0]["message"]["content"]
        assert bool(reply["timings"].get("draft_n")) == (start == with_mtp)


@pytest.mark.full
def test_the_readme_goes_from_a_clone_to_a_chat_and_to_a_release(reader, tmp_path):
    git(tmp_path, "clone", "--quiet", str(ROOT), str(reader.clone))
    handler = partial(SimpleHTTPRequestHandler, directory=reader.clone / "releases")
    [one_line] = (line for line in README if line.startswith("curl"))
    assert FIRST_CHAT[:4] == [one_line, *README[:3]]

    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        reader.replacements["https://example.org/llama"] = f"http://127.0.0.1:{site.server_port}"
        for line in README:
            if line not in (one_line, "python3 farm.py test"):  # that would run this again
                reader.run(line)
        with browser_page() as page:
            page.goto(f"http://127.0.0.1:{reader.port}")
            page.get_by_role("textbox").first.fill("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
            page.keyboard.press("Enter")
            page.get_by_text(re.compile("^abcdefgh")).first.wait_for()
        reader.server.close()
        files.remove_folder(reader.home / ".local")
        reader.run(one_line)
        site.shutdown()
    reader.run(FIRST_CHAT[3])
    assert json.loads(reader.run(FIRST_CHAT[4]))["timings"]["draft_n"]
