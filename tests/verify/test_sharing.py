"""A device report goes into a public issue."""

import getpass
import socket
from pathlib import Path

import pytest

from mtpfarm.formats.report import Device, Report, outcome
from mtpfarm.verify.sharing import without_private_details

STORED = Report.read(Path(__file__).parents[1] / "formats/stored/report-1.json")


@pytest.fixture(autouse=True)
def a_user(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "attic.example.org")
    monkeypatch.setattr(Path, "home", lambda: Path("/home/Ada Lovelace"))
    monkeypatch.setenv("MTPFARM_OLDEST_IMAGE", "images.corp.example/old:11")


@pytest.mark.parametrize(
    ("detail", "shared"),
    [
        (f"(its log is {Path('/home/Ada Lovelace/.cache/a.log')})", "(its log is HIDDEN)"),
        ("cannot open '/mnt/work/a.so': gone", "cannot open 'HIDDEN': gone"),
        (r"no C:\Users\ada\a.dll, or \\nas\a.dll", "no HIDDEN, or HIDDEN"),
        ("ada@attic, on attic.example.org", "HIDDEN@HIDDEN, on HIDDEN"),
        ("right text in images.corp.example/old:11, with", "right text in HIDDEN, with"),
        ("right text in debian:11-slim, with", "right text in debian:11-slim, with"),
        ("/completion answered 500; 6/7 adapters", "/completion answered 500; 6/7 adapters"),
    ],
)
def test_paths_and_names_are_hidden(detail, shared):
    report = STORED.model_copy(update={"checks": (outcome("device", "ada", [detail], ""),)})
    [check] = without_private_details(report).checks
    assert (check.title, check.detail) == ("device: ada", shared)


def test_the_card_stays_and_a_kernel_loses_its_builders_name():
    card = Device(name="Radeon (RADV NAVI31)", driver="the driver of Linux 6.1-attic")
    shared = without_private_details(STORED.model_copy(update={"device": card}))
    assert shared.device == Device(name=card.name, driver="the driver of Linux 6.1-HIDDEN")
    assert shared.model_copy(update={"device": STORED.device}) == STORED
