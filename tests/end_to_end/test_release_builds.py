"""Whole release builds of each pin."""

import pytest

from mtpfarm import files
from mtpfarm.formats.manifest import Manifest
from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.checks import prerequisites
from tests.support.command import mtpfarm
from tests.support.needs import program
from tests.support.reports import STOCK_0_5, titles
from tests.support.slot_files import reply_after_restoring

pytestmark = pytest.mark.full

TOOLS = {"llama-server", "llama-cli", "llama-bench", "llama-quantize", "libggml-rpc.so"}


@pytest.mark.parametrize("pin", ["1.0", "0.5"])
def test_a_release_archive_is_whole_and_passes_every_check(
    build_llama, oldest_image, tmp_path, pin
):
    program(prerequisites.emulator())
    built = build_llama("--pin", pin)
    assert (built.code, built.archive.parent) == (0, built.dist)
    assert {check["status"] for check in built.report["checks"]} == {"passed"}
    names = set(Manifest.read(built.unpack(tmp_path) / "manifest.json").files)
    assert names >= TOOLS | {"licenses/web-ui.txt", "mtp-prompt-cache-fix.patch"}
    assert len([name for name in names if name.startswith("libggml-cpu-")]) >= 8
    assert mtpfarm("verify", next(tmp_path.glob("*/llama"))).returncode == 0
    assert not [name for name in names if name.startswith("test-") or "connect" in name]


@pytest.mark.engine
def test_docker_reproduces_the_release_archive(build_llama, base_image):
    archive = build_llama("--pin", "1.0").archive
    result = mtpfarm("reproduce", archive, "--executor", "docker", "--base-image", base_image)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(files.sha256_of(archive)) == 2


def test_stock_0_5_fails_its_six_routes(build_llama):
    stock = build_llama("--pin", "0.5", "--minimal", "--stock")
    assert (stock.code, titles(stock.report, "failed")) == (1, STOCK_0_5)


def test_a_slot_file_of_stock_0_5_is_reused_and_makes_no_bad_pair(build_llama, tmp_path):
    stock, fixed = build_llama("--pin", "0.5", "--minimal", "--stock"), build_llama("--pin", "0.5")
    # No opener: that file never held the draft's cache.
    assert reply_after_restoring(stock, fixed, tmp_path, alphabet(880)).findings() == []
