import pytest

from mtpfarm.cli.terminal import Terminal
from tests.support.command import mtpfarm


@pytest.mark.parametrize("is_there", [True, False])
def test_steps_that_overlap_share_one_group(capsys, monkeypatch, is_there):
    monkeypatch.setenv("GITHUB_ACTIONS", "true" if is_there else "")
    terminal = Terminal()
    with terminal.step("50%\n"), terminal.step("inner"):
        pass
    with terminal.step("next"):
        pass
    commands = [line for line in capsys.readouterr().err.splitlines() if line.startswith("::")]
    groups = ["::group::50%25%0A", "::endgroup::", "::group::next", "::endgroup::"]
    assert commands == (groups if is_there else [])


def test_each_task_adds_its_result_to_the_summary_as_text(tmp_path):
    summary = tmp_path / "summary.md"
    job = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    tag = mtpfarm("tag", **job).stdout
    assert (tag, mtpfarm("tag", "--pin", "</pre><b>", **job).returncode) == (
        mtpfarm("tag").stdout,
        2,
    )
    assert summary.read_text().startswith(
        f"### mtpfarm tag: done\n\n<pre>{tag.strip()}</pre>\n\n"
        "### mtpfarm tag: failed\n\n<pre>error: Unknown pin &#x27;&lt;/pre&gt;&lt;b&gt;"
    )


def test_a_summary_that_cannot_be_written_fails_no_task(tmp_path):
    job = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "no/folder")}
    assert mtpfarm("tag", **job).returncode == 0
