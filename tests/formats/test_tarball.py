import gzip
import io
import os
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.errors import ArchiveError
from mtpfarm.formats import members, tarball
from mtpfarm.formats.manifest import list_files

names = st.text("ab é$'-", min_size=1, max_size=110)
trees = st.dictionaries(names, st.tuples(st.binary(max_size=600), st.booleans()), max_size=6)


def write(folder, tree, mode, mtime):
    folder.mkdir()
    for name, (content, executable) in tree:
        (folder / name).write_bytes(content)
        (folder / name).chmod(mode | executable * 0o100)
        os.utime(folder / name, (mtime, mtime))
    (folder / "link").symlink_to("target")
    tarball.pack(folder, "top", folder.with_suffix(".tar.gz"))
    return folder.with_suffix(".tar.gz")


@given(trees)
@pytest.mark.posix
def test_bytes_depend_on_content_alone_and_unpack_to_it(tree):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        one = write(root / "one", tree.items(), 0o600, 1)
        two = write(root / "two", reversed(tree.items()), 0o666, 2**30)
        assert one.read_bytes() == two.read_bytes()
        unpacked = tarball.unpack(one, root / "out")
        assert unpacked.name == "top"
        assert list_files(unpacked) == list_files(root / "one")
        for file, (_, executable) in tree.items():
            assert bool((unpacked / file).stat().st_mode & 0o100) == executable


def archive_of(path, *members):
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            member.size = 100 if kind == tarfile.REGTYPE else 0
            tar.addfile(member, io.BytesIO(os.urandom(100)))
    return path


@pytest.mark.parametrize(
    "member",
    [
        ("../outside", tarfile.REGTYPE, ""),
        ("{tmp}/outside", tarfile.REGTYPE, ""),
        ("top/link", tarfile.SYMTYPE, "../../outside"),
        ("top/link", tarfile.SYMTYPE, "{tmp}/outside"),
        ("top/link", tarfile.LNKTYPE, "../outside"),
        ("top/pipe", tarfile.FIFOTYPE, ""),
    ],
)
def test_a_member_that_leaves_the_folder_is_refused(tmp_path, member):
    name, kind, target = member
    member = (name.format(tmp=tmp_path), kind, target.format(tmp=tmp_path))
    with pytest.raises(ArchiveError, match="unsafe"):
        tarball.unpack(archive_of(tmp_path / "a.tar.gz", member), tmp_path / "out")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 250)])
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(members, limit, value)
    archive = archive_of(tmp_path / "a.tar.gz", *((n, tarfile.REGTYPE, "") for n in "abc"))
    with pytest.raises(ArchiveError, match="holds more than"):
        tarball.unpack(archive, tmp_path / "out")
    assert not (tmp_path / "out/c").exists()


@given(st.floats(0, 0.999))
def test_an_archive_cut_anywhere_is_refused(tmp_path, kept):
    archive = archive_of(tmp_path / "a.tar.gz", *((n, tarfile.REGTYPE, "") for n in "abc"))
    archive.write_bytes(archive.read_bytes()[: int(kept * archive.stat().st_size)])
    with pytest.raises(ArchiveError, match="not a whole"):
        tarball.unpack(archive, tmp_path / "out")


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_header_that_claims_to_be_huge_is_not_read(tmp_path, kind):
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = kind, 2**60
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(ArchiveError, match="a header is larger than 1 MiB"):
        tarball.unpack(tmp_path / "a.tar.gz", tmp_path / "out")


@pytest.mark.parametrize(
    "member",
    [
        ("a/" * 5000 + "file", tarfile.REGTYPE, ""),
        ("a/" * 40 + "file", tarfile.REGTYPE, ""),
        ("top/link", tarfile.SYMTYPE, "a/" * 5000),
    ],
    ids=["long", "deep", "link"],
)
def test_a_path_that_is_too_deep_is_refused(tmp_path, member):
    with pytest.raises(ArchiveError, match="or 32 levels"):
        tarball.unpack(archive_of(tmp_path / "a.tar.gz", member), tmp_path / "out")


def test_an_endless_chain_of_headers_is_refused(tmp_path):
    header = tarfile.TarInfo("././@LongLink")
    header.type = tarfile.GNUTYPE_LONGNAME
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT) * 5000))
    with pytest.raises(ArchiveError, match="endless chain"):
        tarball.unpack(tmp_path / "a.tar.gz", tmp_path / "out")
