"""Each part of a real ELF file is damaged in turn."""

import shutil

import lief
import pytest

from mtpfarm.systems.binary import DamagedError
from mtpfarm.systems.linux import elf

pytestmark = pytest.mark.linux


def zeroed(name):
    def damage(content, file):
        found = file.get_section(name)
        content[found.offset : found.offset + found.size] = bytes(found.size)

    return damage


def cut_short(content, _):
    del content[-200:]


def of_no_class(content, _):
    content[4] = 9


def with_a_name_that_is_no_text(content, _):
    content[content.index(b"libc.so.6")] = 0xFF


@pytest.mark.parametrize(
    "damage",
    [
        zeroed(".dynamic"),
        zeroed(".gnu.version_r"),
        cut_short,
        of_no_class,
        with_a_name_that_is_no_text,
    ],
)
def test_a_damaged_file_is_never_read_as_one_that_needs_nothing(tmp_path, damage):
    path = tmp_path / "true"
    shutil.copy(shutil.which("true"), path)
    assert "libc.so.6" in elf.read(path).versions
    damage(content := bytearray(path.read_bytes()), lief.ELF.parse(path))
    path.write_bytes(content)
    with pytest.raises(DamagedError):
        elf.read(path)
