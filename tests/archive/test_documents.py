import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.archive.manifest import Manifest
from mtpfarm.archive.report import Report
from mtpfarm.errors import ArchiveError
from tests.support.manifests import manifest_of

STORED = Path(__file__).with_name("stored")


@given(st.dictionaries(st.text(), st.text()))
def test_a_manifest_reads_back_as_written(tmp_path, names):
    manifest = manifest_of(tmp_path, files=names, known_limits=names)
    manifest.write(tmp_path / "manifest.json")
    assert Manifest.read(tmp_path / "manifest.json") == manifest


@pytest.mark.parametrize(("kind", "name"), [(Manifest, "manifest-1"), (Report, "report-1")])
def test_a_stored_document_of_each_schema_opens_whole(kind, name):
    path = STORED / f"{name}.json"
    assert json.loads(kind.read(path).to_json()) == json.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"schema": 2}', "Upgrade mtpfarm"), ('{"schema": 1}', "tag: Field required"), ("{", "JSON")],
)
def test_a_bad_document_names_its_fault(tmp_path, content, message):
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(ArchiveError, match=message):
        Manifest.read(tmp_path / "manifest.json")
