"""Debian's image registry on loopback, with a password."""

import base64
import hashlib
import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests
import yaml

from mtpfarm import processes
from mtpfarm.verify.under_test.http_client import loopback_session
from mtpfarm.verify.under_test.ports import reserved_port
from tests.support.command import wait_for
from tests.support.needs import program

USER, PASSWORD = "dummy", "dummy-password"
_HASHED = "$2b$04$aZgkjrhUPNK05szBjNhMRu0//bZQ6hheW.YsdmpU4yZ9NMbhB3aYm"
_MANIFESTS = "application/vnd.docker.distribution.manifest{}.v2+json"


@dataclass
class Registry:
    host: str
    folder: Path

    def get(self, repository, path):
        accept = {"Accept": ", ".join(map(_MANIFESTS.format, ("", ".list")))}
        url = f"http://{self.host}/v2/{repository.partition('/')[2]}/{path}"
        with loopback_session() as session:
            return session.get(url, auth=(USER, PASSWORD), headers=accept, timeout=60)

    def tags(self, repository):
        """The digest of each, after checking that all of its image is there."""
        names = self.get(repository, "tags/list").json().get("tags") or []
        return {name: self._whole(repository, name) for name in names}

    def _whole(self, repository, reference):
        reply = self.get(repository, f"manifests/{reference}")
        assert reply.ok, reply.text
        for platform in reply.json().get("manifests", ()):
            self._whole(repository, platform["digest"])
        for layer in reply.json().get("layers", ()):
            assert self.blob(layer["digest"]).stat().st_size == layer["size"]
        return f"sha256:{hashlib.sha256(reply.content).hexdigest()}"

    def blob(self, digest):
        name = digest.partition(":")[2]
        return self.folder / "data/docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def tag_folder(self, repository, tag):
        name = repository.partition("/")[2]
        return self.folder / "data/docker/registry/v2/repositories" / name / "_manifests/tags" / tag

    def write_login(self, folder, password=PASSWORD):
        """As `docker login` does. Returns the folder, for DOCKER_CONFIG."""
        auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps({"auths": {self.host: {"auth": auth}}}))
        return str(folder)


@contextmanager
def running_registry(folder):
    with reserved_port() as port:
        yield from _serve(Registry(f"127.0.0.1:{port}", folder), folder)


def _serve(registry, folder):
    (folder / "passwords").write_text(f"{USER}:{_HASHED}\n")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": registry.host},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "passwords")}},
    }
    (folder / "registry.yaml").write_text(yaml.safe_dump(settings))
    argv = [program("docker-registry"), "serve", folder / "registry.yaml"]

    def answers():
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        with suppress(requests.RequestException):
            return registry.get("any/name", "tags/list").status_code == 404
        return False

    with (folder / "log").open("wb") as log, processes.running(argv, output=log) as server:
        wait_for(answers)
        yield registry
