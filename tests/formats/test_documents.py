import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.errors import ArchiveError
from mtpfarm.formats.manifest import Manifest
from mtpfarm.formats.report import Device, Level, Report, not_run, outcome
from tests.support.manifests import manifest_of

STORED = Path(__file__).with_name("stored")


@given(st.dictionaries(st.text(), st.text()))
def test_a_manifest_reads_back_as_written(tmp_path, names):
    manifest = manifest_of(tmp_path, files=names, known_limits=names)
    manifest.write(tmp_path / "manifest.json")
    assert Manifest.read(tmp_path / "manifest.json") == manifest


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Manifest, "manifest-1"), (Manifest, "manifest-1-with-blueprint"), (Report, "report-1")],
)
def test_a_stored_document_of_each_schema_opens_whole(kind, name):
    path = STORED / f"{name}.json"
    opened = kind.read(path).model_dump(mode="json", exclude_unset=True)
    assert opened == json.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"schema": 2}', "Upgrade mtpfarm"), ('{"schema": 1}', "tag: Field required"), ("{", "JSON")],
)
def test_a_bad_document_names_its_fault(tmp_path, content, message):
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(ArchiveError, match=message):
        Manifest.read(tmp_path / "manifest.json")


def test_a_report_keeps_what_an_earlier_pass_of_the_same_bytes_ran():
    stored = Report.read(STORED / "report-1.json").model_copy(update={"sha256": "a"})
    card = Device(name="A card", driver="1")
    on_device = outcome("device", "is listed", [], "found")
    earlier = stored.model_copy(
        update={"checks": (on_device,), "level": Level.HARDWARE, "device": card}
    )
    checks = (not_run("device", "is listed", "left out"), *stored.checks)
    later = stored.model_copy(update={"checks": checks, "level": Level.AUDITED})

    merged = later.with_earlier(earlier)
    assert (merged.level, merged.device, merged.checks[0]) == (Level.HARDWARE, card, on_device)
    assert len(merged.checks) == len(checks)
    assert later.with_earlier(earlier.model_copy(update={"sha256": "b"})) == later


def test_a_level_never_rests_on_another_devices_results():
    stored = Report.read(STORED / "report-1.json").model_copy(update={"sha256": "a"})
    ran, left_out = outcome("device", "MUL_MAT", [], ""), not_run("device", "MUL_MAT", "")
    software = stored.model_copy(update={"checks": (ran,), "level": Level.SOFTWARE})
    hardware = stored.model_copy(update={"checks": (left_out,), "level": Level.HARDWARE})
    assert (
        hardware.with_earlier(software).checks
        == software.with_earlier(hardware).checks
        == (left_out,)
    )
