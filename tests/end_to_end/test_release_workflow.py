"""Rehearse release.yml, from a pushed tag to an installed server. It has never run on GitHub."""

import json
import os
from pathlib import Path

import pytest
import yaml

from mtpfarm import files, locations
from mtpfarm.formats import keys
from mtpfarm.stores.address import open_store
from tests.support.command import mtpfarm
from tests.support.rehearsal import Rehearsal

WORKFLOW = locations.defaults() / ".github/workflows/release.yml"

# It answers --version as the tiny project, and leaves the rest to a real server.
LAUNCHER = """\
#include <cstdio>
#include <string>
#include <unistd.h>
#include <vector>
int main(int count, char **given) {
    if (count == 2 && given[1] == std::string("--version"))
        return fputs("version: 9.9 (build 0, commit " STAMP ")\\n", stderr) < 0;
    std::vector<const char *> words = {%s, "--path", %s};
    words.insert(words.end(), given + 1, given + count + 1);
    return execv(words[0], const_cast<char **>(words.data()));
}
"""


@pytest.fixture
def rehearse(tmp_path, bucket, github):
    secret, _ = keys.generate(tmp_path / "keys", str)

    def rehearse(checkout, folder="run", event="push", forget=None, **variables):
        for name in ("tasks.py", "requirements.lock"):
            files.copy(locations.defaults() / name, checkout / name)
        tag = mtpfarm("tag", cwd=checkout).stdout.strip()
        rehearsal = Rehearsal(
            WORKFLOW,
            checkout,
            tmp_path / folder,
            forget,
            github={"event_name": event, "ref_name": tag, "token": github.token},
            inputs={},
            vars={"RELEASE_BUCKET": bucket, **variables},
            secrets={"SIGNING_KEY": secret.read_text()},
        )
        results = rehearsal.run()
        logs = "\n".join(f"== {title}\n{log[-3000:]}" for title, log in rehearsal.logs.items())
        assert "failure" not in results.values(), logs
        assert secret.read_text().split()[-1] not in "".join(rehearsal.logs.values())
        return rehearsal, results, tag

    return rehearse


def install_and_verify(source, tmp_path, *flags):
    where = ("--pubkey", tmp_path / "keys/release.pub", "--prefix", tmp_path / "prefix")
    result = mtpfarm("install", "--source", source, *where, *flags)
    assert result.returncode == 0, result.stderr
    server, *arguments = result.stdout.splitlines()[-1].split()
    assert arguments[-2:] == ["--spec-type", "draft-mtp"]
    verified = mtpfarm("verify", Path(server).parent)
    assert verified.returncode == 0, verified.stdout
    return Path(server).parent


@pytest.fixture
def tiny_checkout(compilable, build_llama, real_farm, tmp_path):
    """A tiny project that passes the gate, with an optional variant that does not compile."""
    with pytest.MonkeyPatch.context() as real:
        real.setenv("MTPFARM_CACHE", os.fspath(real_farm.cache_folder))
        real.setenv("MTPFARM_SOURCE", "pypi")
        server = build_llama("--minimal").unpack(tmp_path / "real") / "llama-server"
    files.write(tmp_path / "page/index.html", b'<script src="./app.js"></script>')
    files.write(tmp_path / "page/app.js", b"1")
    package = {"name": "ui", "scripts": {"build": "mkdir dist"}}
    changes = {
        "common/main.cpp": LAUNCHER % (json.dumps(str(server)), json.dumps(str(tmp_path / "page"))),
        "ui/package.json": json.dumps(package),
        "ui/package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"": package}}),
    }
    compilable.add_patch("0001-real-server.patch", changes)

    data = compilable.data
    data["plugins"]["cpu"]["target"] = "ggml-cpu-haswell"
    data["plugins"]["broken"] = data["plugins"]["cpu"] | {"target": "absent"}
    cpu = data["variants"]["cpu"]
    del cpu["limits"]["oldest_image"], cpu["platforms"]["linux-arm64"]
    platforms = {"linux-x64": {"name": "broken-x64", "release": "optional"}}
    data["variants"] = {
        "cpu": cpu,
        "broken": cpu | {"plugins": ["cpu", "broken"], "platforms": platforms},
    }
    compilable.save()
    for name in ("matrix.yaml", "patches"):
        files.copy(compilable.folder / name, tmp_path / "checkout" / name)
    return tmp_path / "checkout"


@pytest.mark.real
def test_a_tag_becomes_a_release_on_s3_and_github(
    tiny_checkout, compilable, rehearse, bucket, github, tmp_path
):
    _, results, _ = rehearse(tiny_checkout, "manual", event="workflow_dispatch")
    assert (results["check"], results["publish"], github.releases) == ("success", "skipped", {})

    rehearsal, results, tag = rehearse(tiny_checkout, forget=compilable.cache / "steps")
    assert (results["device"], results["check"], github.latest) == ("skipped", "skipped", tag)
    assert "core: from the remote cache" in rehearsal.logs["Archive cpu-linux-x64"]
    assert not rehearsal.results["Archive broken-linux-x64"]
    for address in (bucket, github.address):
        store = open_store(address)
        assert b"".join(store.stream(tag, "SHA256SUMS")) == rehearsal.attested
        assert b"- broken on linux-x64" in b"".join(store.stream(tag, "RELEASE-NOTES.md"))
    install_and_verify(bucket, tmp_path)


@pytest.mark.full
@pytest.mark.usefixtures("lavapipe")
def test_real_cpu_and_vulkan_archives_go_from_a_tag_to_an_install(rehearse, bucket, tmp_path):
    data = yaml.safe_load((locations.defaults() / "matrix.yaml").read_bytes())
    data["variants"] = {name: data["variants"][name] for name in ("cpu", "vulkan")}
    for variant in data["variants"].values():
        del variant["platforms"]["linux-arm64"]
    files.write(tmp_path / "checkout/matrix.yaml", yaml.safe_dump(data).encode())

    rehearsal, results, tag = rehearse(tmp_path / "checkout", GPU_RUNNERS="gpu-vulkan")
    assert all(rehearsal.results.values())
    assert results["device"] == "success"
    notes = b"".join(open_store(bucket).stream(tag, "RELEASE-NOTES.md")).decode()
    assert "audited |" not in notes
    for variant in ("cpu", "vulkan"):
        install_and_verify(bucket, tmp_path, "--variant", variant)


@pytest.mark.full
@pytest.mark.parametrize("variants", [("cpu", "vulkan"), ("cuda-12.4",)])
def test_real_archives_go_through_a_folder_and_s3(variants, bucket, tmp_path):
    data = yaml.safe_load((locations.defaults() / "matrix.yaml").read_bytes())
    data["variants"]["cuda-12.4"]["gpu"]["archs"] = [86]
    files.write(tmp_path / "matrix.yaml", yaml.safe_dump(data).encode())
    chosen = [word for variant in variants for word in ("--variant", variant)]
    assert mtpfarm("build", *chosen, "--executor", "native", cwd=tmp_path).returncode == 0
    assert mtpfarm("keygen", "--out", "keys", cwd=tmp_path).returncode == 0
    for store in (tmp_path / "store", bucket):
        result = mtpfarm(
            "publish", *chosen, "--to", store, "--key", "keys/release.key", cwd=tmp_path
        )
        assert result.returncode == 0, result.stderr
        for variant in variants:
            folder = install_and_verify(store, tmp_path, "--variant", variant)
    assert bool(list(folder.glob("libggml-cuda.so"))) == ("cuda-12.4" in variants)
