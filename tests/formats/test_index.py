import json
from pathlib import Path

import minisign
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm.errors import UntrustedError, UsageError
from mtpfarm.formats import keys
from mtpfarm.formats.index import Index, Release

STORED = Path(__file__).with_name("stored")
PAIR = minisign.KeyPair.generate()

releases = st.builds(
    lambda pin, revision, yanked: Release(
        tag=f"{pin}-r{revision}",
        pin=pin,
        commit=pin,
        version="1",
        revision=revision,
        default_pin=pin == "new",
        archives=(),
        absent=(),
        files={},
        public_key="",
        yanked=yanked,
    ),
    st.sampled_from(["old", "new"]),
    st.integers(1, 4),
    st.none() | st.text(),
)


def index_of(members):
    index = Index()
    for release in members:
        index = index.with_release(release)
    return index


@given(st.lists(releases))
def test_an_index_reads_back_and_its_channels_lead_to_the_newest_that_stands(members):
    index = Index.checked(index_of(members).signed_by(PAIR.secret_key), [PAIR.public_key])
    assert index == index_of(members)
    due = {
        pin: max(tags)
        for pin in ("old", "new")
        if (tags := [r.tag for r in index.releases if r.pin == pin and r.yanked is None])
    }
    assert index.channels == due | ({"latest": due.get("new") or due["old"]} if due else {})


@given(st.lists(releases, min_size=1), st.data())
def test_no_change_to_a_byte_gives_another_index(members, data):
    index = index_of(members)
    content = bytearray(index.signed_by(PAIR.secret_key))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert Index.checked(bytes(content), [PAIR.public_key]) == index
    except (UntrustedError, UsageError):
        return


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"<html>", b"[" * 100_000, b'{"schema": 1}'], ids=len
)
def test_what_is_no_index_is_named(content):
    with pytest.raises(UntrustedError, match="damaged"):
        Index.checked(content, [PAIR.public_key])


@given(releases)
def test_a_pin_can_go_back_to_an_earlier_commit(sample):
    history = [("good", 1), ("bad", 2), ("good", 3)]
    changes = (
        {"tag": f"r{n}", "commit": commit, "revision": n, "yanked": None} for commit, n in history
    )
    assert index_of(sample.model_copy(update=each) for each in changes).channels["latest"] == "r3"


def test_a_newer_schema_says_to_upgrade():
    with pytest.raises(UsageError, match="Upgrade mtpfarm"):
        Index.checked(b'{"schema": 2}', [PAIR.public_key])


def test_a_stored_index_of_each_schema_opens_whole():
    content = (STORED / "index-1.json").read_bytes()
    index = Index.checked(content, [keys.public_key(STORED / "index-1.pub")])
    assert index.model_dump(mode="json", exclude_unset=True) == json.loads(content)["signed"]
