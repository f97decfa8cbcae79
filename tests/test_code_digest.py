import pytest

from mtpfarm import files
from mtpfarm.code_digest import code_digest

PACKAGE = {
    "top/job.py": "def run():\n    from mtpfarm.middle import part\n",
    "middle/part.py": "from mtpfarm import __version__, low\n",
    "low.py": "",
    "other/unused.py": "import mtpfarm.top\n",
}


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("low.py", True),
        ("middle/found_by_a_registry.py", True),
        ("top/helpers/flags.cmake", True),
        ("top/__pycache__/job.pyc", False),
        ("other/unused.py", False),
    ],
)
def test_a_file_counts_if_the_module_can_reach_it(tmp_path, path, counts):
    for folder, content in (("before", PACKAGE), ("after", PACKAGE | {path: "# changed"})):
        for name, text in content.items():
            files.write(tmp_path / folder / name, text.encode())
    before, after = (
        code_digest("mtpfarm.top.job", tmp_path / each) for each in ("before", "after")
    )
    assert (before != after) is counts
