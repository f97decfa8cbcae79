import codecs

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm import locations
from mtpfarm.matrix.editing import with_entry

REAL = (locations.defaults() / "matrix.yaml").read_bytes()
SHAPES = [
    b"other: {pins: 1}\nname: pins\npins:\n    a: 1  # why\n\n# of the next\nlast: 2\n",
    b"pins:\n  a: &same [1,\n    2]\n  b: *same",
    b"pins:\n  a: |\n    text\nlast: 2\n",
    b"pins: {a: {b: 1}, }\n",
    codecs.BOM_UTF8 + "# é\r\npins:\r\n  a:\r\n    - 1\r\n".encode(),
]
names = st.from_regex(r"[0-9bN][0-9.o]{1,6}", fullmatch=True)
rows = st.dictionaries(names, st.text(st.characters(codec="ascii")) | st.lists(names), min_size=1)


@pytest.mark.parametrize("content", SHAPES)
@given(names, rows)
def test_the_entry_comes_last_and_all_else_stays(content, name, row):
    edited = with_entry(content, "pins", name, row)
    due = yaml.load(content, yaml.BaseLoader)
    due["pins"][name] = row
    assert (found := yaml.load(edited, yaml.BaseLoader)) == due
    assert list(found["pins"])[-1] == name
    assert any(
        edited.startswith(content[:at]) and edited.endswith(content[at:])
        for at in range(len(content) + 1)
    )
    assert edited.count(b"\r\n") in (0, edited.count(b"\n"))


def test_a_comment_stays_with_what_it_is_about():
    assert with_entry(SHAPES[0], "pins", "b", {"c": 2}) == SHAPES[0].replace(
        b"# why\n", b"# why\n    b:\n      c: 2\n"
    )
    assert b"*tests-of-0-5\n  '2.0':\n    c: 2\n\nseries:" in with_entry(
        REAL, "pins", "2.0", {"c": 2}
    )
