import platform

import pytest

from mtpfarm import locations
from mtpfarm.errors import UsageError
from mtpfarm.matrix.project import Project

MATRIX = Project.load(locations.defaults() / "matrix.yaml").matrix
TAG = f"1.0.0-dev-r{MATRIX.pins['1.0'].revision}-f5e6915c28f1"


@pytest.mark.parametrize(
    ("machine", "choices", "name"),
    [
        ("x86_64", {}, f"llama-{TAG}-{MATRIX.suffix}-bin-ubuntu-x64.tar.gz"),
        ("aarch64", {}, f"llama-{TAG}-{MATRIX.suffix}-bin-ubuntu-arm64.tar.gz"),
        ("x86_64", {"minimal": True}, f"llama-{TAG}-{MATRIX.suffix}-bin-ubuntu-x64-minimal.tar.gz"),
        ("x86_64", {"stock": True}, f"llama-{TAG}-bin-ubuntu-x64.tar.gz"),
    ],
)
@pytest.mark.linux
def test_archive_names(real_farm, monkeypatch, machine, choices, name):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert real_farm.project.target(**choices).archive_name == name


@pytest.mark.linux
def test_a_host_that_the_variant_lacks_is_named(real_farm, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(UsageError, match="this machine is linux-riscv64"):
        real_farm.project.target()


def test_globs_pick_each_variant_once(tiny):
    tiny.data["variants"]["cpu-old"] = tiny.data["variants"]["cpu"]
    assert tiny.farm().project.variant_names(["cpu*", "cpu"]) == ["cpu", "cpu-old"]


def test_the_current_folders_matrix_wins_and_falls_back_on_default_files(tiny, monkeypatch):
    monkeypatch.chdir(tiny.folder)
    project = Project.load()
    assert project.matrix.default_pin == "tiny"
    assert project.find("patches/tiny") == tiny.series
    assert project.find("locks/gcc.lock") == locations.defaults() / "locks/gcc.lock"
