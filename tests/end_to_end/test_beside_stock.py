"""Where the unpatched server is right, ours reuses no less and refuses no more."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from mtpfarm.systems.launch import Launch
from mtpfarm.verify.canary import models
from mtpfarm.verify.routes.route import Subject
from mtpfarm.verify.search.seeds import FIXED_SEEDS
from tests.support.beside_stock import compare

pytestmark = pytest.mark.full


@pytest.fixture
def servers(build_llama, tmp_path):
    def of(pin):
        canaries = models.CanaryFolder(tmp_path)
        builds = (build_llama("--pin", pin), build_llama("--pin", pin, "--minimal", "--stock"))
        folders = (built.unpack(tmp_path / built.archive.name) for built in builds)
        return [Subject(folder / "llama-server", canaries) for folder in folders]

    return of


def outcome(ours, stock, seeds):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(partial(compare, ours, stock), seeds))
    return sum(count for count, _ in results), [loss for _, losses in results for loss in losses]


@pytest.mark.parametrize("pin", ["1.0", "0.5"])
def test_ours_is_never_worse_on_the_fixed_seeds(servers, pin):
    compared, losses = outcome(*servers(pin), FIXED_SEEDS)
    assert (losses, compared > 500) == ([], True)


@pytest.mark.parametrize(
    ("flags", "loss"), [(("--no-cache-prompt",), "0 cached, not"), (("-c", "256"), "refused")]
)
def test_a_server_that_is_worse_shows(servers, flags, loss):
    ours, stock = servers("1.0")
    _, losses = outcome(replace(ours, launch=Launch(arguments=flags)), stock, FIXED_SEEDS[:10])
    assert any(loss in each for each in losses)
