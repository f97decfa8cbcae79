import os
from functools import reduce
from operator import getitem

import pytest

from mtpfarm.build.packaging import licences, package
from mtpfarm.build.toolchains import locks
from mtpfarm.errors import UsageError
from mtpfarm.systems import host_platform
from tests.support.tiny import TinyProject


def keys(tiny, **choices):
    plan = tiny.plan(**choices)
    return {step.name: step.key for step in plan.steps} | {"package": package.step(plan).key}


def changed(before, after):
    return {name for name in after if before[name] != after[name]}


@pytest.mark.parametrize(
    ("file", "steps"),
    [
        ("common/notes.txt", {"core", "package"}),
        ("ggml/kernel.c", {"core", "plugin-cpu", "package"}),
        ("ui/package.json", {"web-ui", "core", "package"}),
    ],
)
def test_a_patch_changes_the_keys_of_the_steps_that_read_its_file(tiny, file, steps):
    before = keys(tiny)
    tiny.add_patch("0001-edit.patch", {file: "edited\n"})
    assert changed(before, keys(tiny)) == steps


@pytest.mark.parametrize(
    ("variant", "step", "key"),
    [
        ("cpu", "plugin-cpu", "4eabe55beaf98a51"),
        ("vulkan", "plugin-vulkan", "2a3f3b6b426fae29"),
        ("cuda-12.4", "plugin-cuda-12.4", "876c97ea82c8fe5a"),
        ("cuda-13", "plugin-cuda-13", "9f77e1b5bd6bc35e"),
        ("win-vulkan", "plugin-mingw-cpu", "9701a810dbfefeab"),
        ("win-vulkan", "plugin-mingw-vulkan", "5e0069047c3d884d"),
    ],
)
def test_a_plugins_key_changes_only_on_purpose(tiny, variant, step, key):
    """A new key costs each cache hours of compiling. Update it here for a new flag or lock."""
    on = "win-x64" if variant.startswith("win") else "linux-x64"
    assert keys(tiny, variant=variant, on=on)[step][:16] == key


def test_flags_and_limits_change_only_their_own_steps(tiny):
    before = keys(tiny)
    tiny.data["variants"]["cpu"]["limits"]["glibc"] = "2.17"
    assert changed(before, keys(tiny)) == {"package"}
    tiny.data["plugins"]["cpu"]["cmake"]["GGML_LTO"] = "ON"
    assert changed(before, keys(tiny)) == {"plugin-cpu", "package"}


def test_another_package_in_a_lock_changes_the_steps_that_use_it(tiny):
    before = keys(tiny)
    lock = tiny.farm().project.find(locks.lock_name("node")).read_text()
    (tiny.folder / "locks").mkdir()
    (tiny.folder / "locks/node.lock").write_text(lock.replace("build: h", "build: x"))
    assert changed(before, keys(tiny)) == {"web-ui", "core", "package"}


@pytest.mark.parametrize(
    ("keys_in_matrix", "value", "steps"),
    [
        (("pins", "tiny", "build_number"), 7, {"web-ui", "core", "package"}),
        (("pins", "tiny", "revision"), 2, {"core", "package"}),
        (("pins", "tiny", "tests"), [{"program": "absent"}], {"core", "package"}),
        (("core", "cmake", "GGML_RPC"), "OFF", {"core", "package"}),
        (("plugins", "cpu", "target"), "other", {"plugin-cpu", "package"}),
        (("plugins", "cpu", "files"), "libother*", {"package"}),
        (("toolchains", "gcc", "env"), {"CFLAGS": "-g"}, {"core", "plugin-cpu", "package"}),
        (("toolchains", "gcc", "bundle"), [], {"package"}),
        # These change no byte.
        (("base_image",), "ubuntu:24.04", set()),
        (("upstream",), "/a/mirror", set()),
        (("toolchains", "gcc", "work_gib"), 9, set()),
        (("plugins", "cpu", "minimal_target"), {}, set()),
        (("plugins", "vulkan", "target"), "other", set()),
        (("variants", "cpu", "platforms", "linux-x64", "runner"), "big", set()),
        (("variants", "cpu", "platforms", "linux-x64", "release"), "optional", set()),
    ],
)
def test_a_value_of_the_matrix_changes_the_keys_that_it_can_affect(
    tiny, keys_in_matrix, value, steps
):
    before = keys(tiny)
    reduce(getitem, keys_in_matrix[:-1], tiny.data)[keys_in_matrix[-1]] = value
    assert changed(before, keys(tiny)) == steps


def test_mtpfarms_own_helpers_and_variables_are_inputs(tiny, monkeypatch):
    before = keys(tiny)
    monkeypatch.setattr("mtpfarm.build.toolchains.locked.helper", lambda name: "# another")
    assert changed(before, keys(tiny)) == {"core", "plugin-cpu", "package"}
    monkeypatch.undo()
    monkeypatch.setattr("mtpfarm.build.steps.step.command_variables", lambda *_: {"TZ": "CET"})
    assert changed(before, keys(tiny)) == set(before)


def test_a_patchs_time_changes_no_key(tiny):
    patch = tiny.add_patch("0001-edit.patch", {"common/notes.txt": "edited\n"})
    before = keys(tiny)
    os.utime(patch, (0, 0))
    assert keys(tiny) == before


def test_stock_shares_the_plugins_and_the_web_ui(tiny):
    assert changed(keys(tiny), keys(tiny, stock=True)) == {"core", "package"}


def test_the_folder_changes_no_key(tiny, tmp_path):
    other = TinyProject(tmp_path / "elsewhere")
    other.pin["commit"], other.data["upstream"] = tiny.commit, str(tiny.upstream)
    assert keys(other) == keys(tiny)


def test_only_npms_download_has_the_network(tiny):
    commands = [command for step in tiny.plan().steps for command in step.commands]
    assert [command.argv[:2] for command in commands if command.network] == [("npm", "ci")]


def test_a_flags_value_stays_one_argument(tiny):
    tiny.data["core"]["cmake"]["NOTE"] = "a b; $(c)"
    assert "-DNOTE=a b; $(c)" in tiny.plan().core.commands[0].argv


@pytest.mark.linux
def test_a_stale_lock_says_to_lock_again(tiny):
    tiny.data["toolchains"]["gcc"]["platforms"][host_platform()].append("zlib")
    with pytest.raises(UsageError, match="Run `lock --toolchain gcc`"):
        tiny.plan()


def test_licence_files_and_notices_in_comments_are_found(tiny):
    assert licences.source_licences(tiny.farm().store, tiny.plan().tree) == {
        "vendor-lib-LICENSE": b"The vendor's terms.\n",
        "vendor-lib-one.h.txt": b"/* Permission is hereby granted. */\n",
    }
