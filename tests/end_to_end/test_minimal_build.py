"""Real llama.cpp at pin 1.0, fixed and stock, and a server that somebody else built."""

import json
import ssl
import subprocess

import pytest
import trustme

from mtpfarm import locations
from mtpfarm.compile import locks
from mtpfarm.compile.solve import solve
from mtpfarm.files import sha256_of
from mtpfarm.matrix.project import host_platform
from mtpfarm.verify.canary import models
from tests.support.command import mtpfarm
from tests.support.reports import STOCK_0_5, STOCK_1_0, titles
from tests.support.servers import serving
from tests.support.slot_files import reply_after_restoring

pytestmark = pytest.mark.real


@pytest.fixture
def fixed(build_llama):
    return build_llama("--minimal")


@pytest.fixture
def stock(build_llama):
    return build_llama("--minimal", "--stock")


def verify(*arguments, **env):
    result = mtpfarm("verify", *arguments, "--json", **env)
    return result.returncode, json.loads(result.stdout)


def test_the_fixed_build_reaches_dist_with_its_report(fixed):
    assert (fixed.code, fixed.archive.parent) == (0, fixed.dist)
    assert "routes: 8 of 8 passed" in fixed.output
    assert fixed.report["sha256"] == sha256_of(fixed.archive)
    assert fixed.report["build_string"].endswith("(build 0, commit f5e6915c28f1-mtp-fixed)")
    passed = set(titles(fixed.report, "passed"))
    assert {"C++ tests: test-llama-context", "C++ tests: test-mtp-checkpoint"} <= passed
    assert {"requests: long chat", "archive: web UI"} <= set(titles(fixed.report, "not run"))


def test_the_fixed_build_passes_every_route(fixed):
    code, report = verify(fixed.archive, "--full")
    assert (code, titles(report, "failed"), titles(report, "known limit")) == (0, [], [])
    assert titles(report, "not run") == ["archive: web UI"]
    [chat] = [check for check in report["checks"] if check["name"] == "long chat"]
    assert all(26_000 < reply["prompt_tokens"] < 27_000 for reply in chat["replies"])


def test_stock_fails_exactly_its_three_routes(stock):
    assert (stock.code, titles(stock.report, "failed")) == (1, STOCK_1_0)
    assert "mtp-fixed" not in stock.archive.name + stock.report["build_string"]
    assert not stock.dist.exists()


def test_stock_stamped_with_the_suffix_is_kept_out_of_dist(build_llama, tmp_path):
    (tmp_path / "patches/1.0").mkdir(parents=True)
    (tmp_path / "matrix.yaml").write_bytes((locations.defaults() / "matrix.yaml").read_bytes())
    stamped = build_llama("--minimal", "--matrix", tmp_path / "matrix.yaml")
    assert "-mtp-fixed)" in stamped.report["build_string"]
    assert titles(stamped.report, "failed") == [*STOCK_1_0, "C++ tests: test-mtp-checkpoint"]
    assert (stamped.code, stamped.dist.exists()) == (1, False)


def test_a_build_string_that_differs_from_the_manifest_fails(fixed, tmp_path):
    manifest = fixed.unpack(tmp_path) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"build_number": 0', '"build_number": 7'))
    code, report = verify(manifest.parent)
    assert (code, titles(report, "failed")) == (1, ["archive: build string"])


def test_a_server_that_never_drafts_does_not_pass(fixed, tmp_path):
    wrapper = tmp_path / "llama-server"
    real = fixed.unpack(tmp_path / "real") / "llama-server"
    wrapper.write_text(f'#!/bin/sh\nexec "{real}" "$@" --spec-draft-n-min 9\n')
    wrapper.chmod(0o755)
    code, report = verify(wrapper)
    assert (code, report["verdict"], len(titles(report, "failed"))) == (10, "has no MTP", 8)


def test_the_users_llama_and_proxy_settings_do_not_change_the_verdict(fixed, tmp_path):
    settings = {"LLAMA_API_KEY": "dummy", "http_proxy": "http://127.0.0.1:9"}
    assert verify(fixed.unpack(tmp_path) / "llama-server", **settings)[0] == 0


def test_a_users_model_gets_exact_and_statistical_results(fixed, stock, tmp_path):
    model = models.Aviary(tmp_path).files(models.seeded)["-m"]
    code, report = verify(fixed.unpack(tmp_path / "fixed"), "--model", model)
    own = [check for check in report["checks"] if check["group"] == "your model"]
    statistical = [check["name"] for check in own if check["statistical"]]
    assert (code, statistical) == (0, ["extension", "branch", "exact repeat", "slot copy"])
    _, report = verify(stock.unpack(tmp_path / "stock"), "--model", model)
    assert titles(report, "failed")[3:] == [
        "your model: RAM-cache return",
        "your model: slot reuse",
    ]


def test_a_slot_file_of_the_stock_server_still_loads(fixed, stock, tmp_path):
    assert reply_after_restoring(stock, fixed, tmp_path).findings() == []


@pytest.mark.parametrize("trusted", [True, False])
def test_https_downloads_check_the_certificate(fixed, tmp_path, trusted):
    model = models.Aviary(tmp_path).files(models.hybrid)["-m"].read_bytes()
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    # The draft model is missing, so the server exits once it has its download.
    argv = [fixed.unpack(tmp_path / "out") / "llama-server", "-m", tmp_path / "got.gguf"]
    argv += ["-md", tmp_path / "missing.gguf", "--host", "127.0.0.1", "--port", "0"]
    env = {"HOME": str(tmp_path), "SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    with serving({"/model.gguf": model}, tls) as port:
        url = f"https://127.0.0.1:{port}/model.gguf"
        subprocess.run([*argv, "--model-url", url], env=env, timeout=120, capture_output=True)
    assert [path.read_bytes() for path in tmp_path.glob("got.gguf")] == [model] * trusted


def test_it_runs_under_the_loader_and_libc_of_glibc_2_28(fixed, gcc_prefix, tmp_path):
    [loader] = gcc_prefix.glob("*/sysroot/lib64/ld-2.28.so")
    folder = fixed.unpack(tmp_path / "out")
    # Backends are looked for beside the running program, which is the loader.
    (folder / loader.name).write_bytes(loader.read_bytes())
    (folder / loader.name).chmod(0o755)
    wrapper = tmp_path / "llama-server"
    start = f'"{folder / loader.name}" --inhibit-cache --library-path "{loader.parent}"'
    wrapper.write_text(f'#!/bin/sh\nexec {start} "{folder}/llama-server" "$@"\n')
    wrapper.chmod(0o755)
    assert verify(wrapper)[0] == 0


def test_conda_forges_build_9222_fails_its_six(real_farm):
    platform = host_platform()
    locked = solve(("llama.cpp ==9222 cpu*",), platform, real_farm.cache_folder)
    environment = locks.environment("llama-9222", platform, locked.packages)
    executor = real_farm.runner("native").executor
    executor.prepare(environment)
    code, report = verify(executor.prefix(environment) / "bin/llama-server")
    assert (code, report["verdict"], titles(report, "failed")) == (1, "has the bug", STOCK_0_5)
