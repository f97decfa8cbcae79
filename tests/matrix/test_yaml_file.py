import codecs
import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mtpfarm import locations
from mtpfarm.errors import UsageError
from mtpfarm.matrix.json_schema import json_schema
from mtpfarm.matrix.project import Project

CLEAN = (locations.defaults() / "matrix.yaml").read_text()
REVISION = f"    revision: {yaml.safe_load(CLEAN)['pins']['1.0']['revision']}"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "matrix.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Project.load(path).matrix

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace('"1.0"', "1.0").replace('"2.28"', "2.28").replace('"ON"', "ON"),
        "---\n" + CLEAN.rstrip(),
    ],
    ids=["CRLF", "BOM", "UTF-16", "unquoted", "document marker"],
)
def test_a_file_as_people_save_it_equals_the_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


def test_an_unquoted_version_keeps_its_trailing_zero(load):
    assert load(CLEAN.replace('"2.28"', "2.30")).variants["cpu"].limits.glibc == "2.30"


@pytest.mark.parametrize(
    ("old", "new", "key", "intent"),
    [
        (REVISION, "    revison: 1", "pins > 1.0 > revison", "Did you mean 'revision'?"),
        ("base_image:", "base-image:", "base-image", "Did you mean 'base_image'?"),
        (REVISION, "    revision: one", "pins > 1.0 > revision", "integer"),
        ("commit: f5e6915c28f1", "commit: f5e6", "pins > 1.0 > commit", "the whole hash"),
        ("toolchain: node", "toolchain: nodes", "web_ui > toolchain", "Did you mean 'node'?"),
        ("plugins: [cpu]", "plugins: cpu", "variants > cpu > plugins", "must be a list"),
        ("linux-x64: { name", "linux-x86: { name", "linux-x86", "Did you mean 'linux-x64'?"),
        ("app: ui/apps/chat", "app: ../chat", "web_ui > app", "wrong form"),
        ("schema: 1", "schema: 2", "schema", "Upgrade mtpfarm"),
    ],
)
def test_an_error_names_file_line_key_and_intent(load, old, new, key, intent):
    line = CLEAN[: CLEAN.index(old)].count("\n") + 1
    with pytest.raises(UsageError) as raised:
        load(CLEAN.replace(old, new, 1))
    [message] = str(raised.value).splitlines()
    assert f"matrix.yaml:{line}: " in message
    assert key in message
    assert intent in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "default_pin: x\n", r"default_pin: given twice, first on line \d+"),
        ("pins:\n  1.0: {}\n  '1.0': {}\n", r":3: pins > 1.0: given twice"),
        (CLEAN.replace(f"{REVISION}\n", "", 1), "pins > 1.0 > revision: is missing"),
        ("pins:\n\tx: 1\n", ":2: not valid YAML"),
        ("", "is empty"),
        ("- one\n", "top level: must hold `key: value` lines"),
        (b"upstream: caf\xe9\n", "Save it as UTF-8"),
        ("#" * 300_000, "larger than 256 KiB"),
        ("[" * 100_000, "nested deeper than 16"),
        ("a: &a [*a]", "counting aliases"),
        (
            "k0: &k0 [x]\n" + "".join(f"k{i}: &k{i} [{f'*k{i - 1},' * 9}]\n" for i in range(1, 12)),
            "counting aliases",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused(load, content, message):
    with pytest.raises(UsageError, match=message):
        load(content)


@given(st.integers(0, len(CLEAN)), st.integers(0, 30), st.text(" \n:-[]{}&*!|>'\"#?x1", max_size=4))
def test_any_edit_loads_or_gets_a_message_with_a_line(load, start, removed, inserted):
    try:
        assert load(CLEAN[:start] + inserted + CLEAN[start + removed :]).pins
    except UsageError as error:
        message = str(error)
    else:
        return
    assert message.partition("matrix.yaml:")[2][0].isdigit()


def test_the_schema_for_editors_is_current_and_fits_the_matrix():
    stored = (locations.defaults() / "matrix.schema.json").read_text()
    assert stored == json_schema(), "run `python3 farm.py schema > matrix.schema.json`"
    jsonschema.validate(yaml.safe_load(CLEAN), json.loads(stored))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(CLEAN + "extra: 1\n"), json.loads(stored))


def test_a_stored_matrix_of_each_schema_still_opens(load):
    matrix = load((Path(__file__).with_name("stored") / "matrix-1.yaml").read_bytes())
    assert list(matrix.pins) == ["1.0", "0.5", "reference"]
    assert matrix.variants["cpu"].limits.glibc == "2.28"
