import os
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm import files
from mtpfarm.errors import ArchiveError
from mtpfarm.formats import members, names, packing
from mtpfarm.formats.manifest import list_files

paths = st.from_regex(r"(sub/)?[abé$'-]{1,40}\.(dll|txt)", fullmatch=True)
trees = st.dictionaries(paths, st.binary(max_size=600), max_size=6)


def packed(folder, tree, mtime):
    for name, content in [*tree, ("llama-server.exe", b"MZ")]:
        files.write(folder / name, content)
        os.utime(folder / name, (mtime, mtime))
    packing.pack(folder, "top", folder.with_suffix(".zip"))
    return folder.with_suffix(".zip")


def zip_of(path, *paths):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name in paths:
            zipped.writestr(name, bytes(range(100)))
    return path


@given(trees)
def test_bytes_depend_on_content_alone_and_the_files_are_at_the_root(tree):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        one = packed(root / "one", tree.items(), 10**9)
        assert one.read_bytes() == packed(root / "two", reversed(tree.items()), 2**30).read_bytes()
        assert packing.unpack(one, root / "out") == root / "out"
        assert list_files(root / "out") == packing.hashes(one) == list_files(root / "one")


@pytest.mark.parametrize("name", ["../outside", "/outside", "..\\outside", "C:outside"])
def test_a_member_that_leaves_the_folder_is_refused(tmp_path, name):
    with pytest.raises(ArchiveError, match="unsafe"):
        packing.unpack(zip_of(tmp_path / "a.zip", "fine", name), tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 250)])
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(members, limit, value)
    with pytest.raises(ArchiveError, match="holds more than"):
        packing.unpack(zip_of(tmp_path / "a.zip", *"abc"), tmp_path / "out")


@given(st.floats(0, 0.999), st.booleans())
def test_a_zip_that_is_cut_or_changed_is_refused(tmp_path, where, cut):
    content = bytearray(zip_of(tmp_path / "a.zip", "a").read_bytes())
    if cut:
        del content[int(where * len(content)) :]
    else:
        content[35 + int(where * 80)] ^= 0x10
    (tmp_path / "a.zip").write_bytes(content)
    for read in (packing.hashes, lambda archive: packing.unpack(archive, tmp_path / "out")):
        with pytest.raises(ArchiveError, match=r"not a whole \.zip"):
            read(tmp_path / "a.zip")


def test_the_runtime_is_named_as_upstream_names_it():
    archive = Path("llama-1.0.0-dev-r1-f5e6915c28f1-mtp-fixed-bin-win-cuda-12.4-x64.zip")
    assert (
        names.companion_beside(archive, "cudart").name == "cudart-llama-bin-win-cuda-12.4-x64.zip"
    )
