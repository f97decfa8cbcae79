"""Faults that show only when a server runs, planted in a real archive."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from mtpfarm.events import Silent
from mtpfarm.formats.names import report_beside
from mtpfarm.formats.report import NO_TEST_BUNDLE, Device, Fault, Level, Report, Status, outcome
from mtpfarm.verify import gate
from mtpfarm.verify.canary import models
from mtpfarm.verify.checks import device, https, operations, portability, prerequisites
from mtpfarm.verify.completeness import device_gaps, required_titles
from mtpfarm.verify.routes import catalogue
from mtpfarm.verify.routes.route import Route, Script, Subject, ask
from mtpfarm.verify.routes.shifted_cells import streamed_text
from mtpfarm.verify.search.fresh import serving
from mtpfarm.verify.search.setups import Setup
from mtpfarm.verify.under_test.unpacked import unpack
from tests.support.command import mtpfarm
from tests.support.needs import program

pytestmark = pytest.mark.real


@pytest.fixture
def unpacked(build_llama, tmp_path):
    return unpack(build_llama("--minimal").archive, tmp_path)


@pytest.fixture
def subject(unpacked, tmp_path):
    return Subject(unpacked.program, models.CanaryFolder(tmp_path))


def test_code_for_a_newer_processor_only(subject):
    program(prerequisites.emulator())
    # A minimal build has code for AVX2 alone.
    check = portability.on_another_processor(subject, portability.OLD_CPU)
    assert (check.status, "the server failed" in check.detail) == (Status.FAILED, True)


@pytest.mark.engine
def test_a_program_for_a_newer_glibc(unpacked, subject, oldest_image):
    def checks():
        return [
            portability.under_an_old_glibc(unpacked, subject),
            portability.in_a_container(unpacked, unpacked.manifest, subject),
        ]

    under_glibc, in_a_container = checks()
    assert "with glibc 2.31" in in_a_container.detail
    assert under_glibc.status is Status.PASSED

    shutil.copy(program("true"), unpacked.program)  # of this machine, with glibc 2.34 or later
    for check in checks():
        assert (check.status, "GLIBC_2.3" in check.detail) == (Status.FAILED, True)


def wrapped(subject, folder, body):
    path = folder / "wrapper"
    path.write_text(f"#!/bin/bash\nserver='{subject.program}'\n{body}\n")
    path.chmod(0o755)
    return replace(subject, program=path)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ('exec "$server" "${@/https:/ftp:}"', "built without TLS"),
        ('SSL_CERT_FILE=/dev/null exec timeout 3 "$server" "$@"', "from a trusted server fails"),
    ],
)
def test_a_server_that_cannot_download_over_https(subject, tmp_path, body, fault):
    assert fault in https.check_https(wrapped(subject, tmp_path, body)).detail


def test_a_gpu_archive_that_dies_where_there_is_no_gpu(subject, tmp_path):
    dying = wrapped(subject, tmp_path, '[[ $* = *"--device none"* ]] && exec "$server" "$@"')
    statuses = [portability.with_no_gpu(each).status for each in (subject, dying)]
    assert statuses == [Status.PASSED, Status.FAILED]


def test_a_silent_fall_back_to_the_cpu(subject, tmp_path):
    on_the_cpu = wrapped(subject, tmp_path, 'exec "$server" "${@/CUDA0/none}"')
    check, _ = device.holds_the_model(on_the_cpu, device.Found("CUDA0", "A card", {}))
    assert check.detail == "none of the model is in the memory of CUDA0"


def test_a_wrong_version_and_a_missing_web_ui(unpacked):
    claims = unpacked.manifest.model_copy(update={"build_number": 7, "web_ui": True})
    claims.write(unpacked.folder / "manifest.json")
    result = mtpfarm("verify", unpacked.folder)
    assert "Failed: archive: build string, archive: web UI." in result.stderr


def test_a_crash_during_a_request_keeps_the_log(subject, tmp_path, monkeypatch):
    monkeypatch.setenv("MTPFARM_CACHE", str(tmp_path / "cache"))

    def crash(server):
        server.complete("abc")
        psutil.Process(server.pid).kill()
        return ask(server, "abc")

    check = Route("planted", "crash", Script(crash)).check(subject, {})
    [log] = (tmp_path / "cache/logs").iterdir()
    assert (check.faults, str(log) in check.detail) == ((Fault.CRASH,), True)
    assert "model loaded" in log.read_text()


def test_a_stream_is_read_right_where_a_stop_string_may_begin(subject):
    with serving(subject, Setup(kind="eagle3", random_weights=True)) as server:
        right = server.complete("abc").text
        body = {"prompt": "abc", "n_predict": 12, "temperature": 0, "n_probs": 1, "stream": True}
        lines = server.post("/completion", body | {"stop": [right[:3] + "#"]}).text.splitlines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line]
    tokens = [token for event in events for token in event.get("completion_probabilities", ())]
    assert [token["token"] for token in tokens[:3]] == ["", "", ""]
    assert [streamed_text(tokens[:n]) for n in range(13)] == [right[:n] for n in range(13)]


def test_a_save_fails_while_an_earlier_failure_remains(build_llama, tmp_path):
    archive = Path(shutil.copy(build_llama("--minimal").archive, tmp_path))
    slip = mtpfarm("verify", archive, "--device", "--save", "--json")
    assert (slip.returncode, "has no GPU backend" in slip.stderr) == (1, True)
    assert not report_beside(archive).exists()

    failure = outcome("requests", "soak", ["wrong text"], "")
    earlier = Report.parse(slip.stdout.encode(), "the report")
    earlier.model_copy(update={"checks": (failure,)}).write(report_beside(archive))
    result = mtpfarm("verify", archive, "--save", "--json")
    assert result.returncode == 1
    assert "an earlier failure of these bytes: requests: soak" in result.stderr
    # Each check that the table lists for this manifest is in a real report, under that title.
    report, manifest = Report.read(report_beside(archive)), unpack(archive, tmp_path).manifest
    assert {c.title for c in report.checks} == set(required_titles(manifest, Level.HARDWARE))
    passed = {check.title for check in report.checks if check.status is Status.PASSED}
    assert passed >= {route.title for route in catalogue.WRONG_TEXT}


def test_a_device_run_holds_all_that_a_maintainer_asks_of_it(unpacked, monkeypatch):
    """The CPU stands in for the device. The full tests have a real one."""
    found, card = device.Found("none", "llvmpipe", {}), Device(name="A card", driver="1")

    def passed(name):
        return outcome(device.GROUP, name, [], "")

    monkeypatch.setattr(device, "find", lambda *_: (passed(device.LISTED), found))
    monkeypatch.setattr(device, "holds_the_model", lambda *_: (passed(device.MEMORY), card))
    monkeypatch.setattr(device, "computes_the_graph", lambda *_: passed(device.GRAPH))
    report = gate.verify(unpacked.program, Silent(), on_device=True)
    assert (report.passed, report.level, report.device) == (True, Level.SOFTWARE, card)
    assert device_gaps(report) == [
        f"'device: {name}' was not run: {NO_TEST_BUNDLE}" for name in operations.OPERATIONS
    ]
