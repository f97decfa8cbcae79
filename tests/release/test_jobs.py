import json

import pytest

from mtpfarm import files, locations


def plan(maintainer, *flags):
    result = maintainer.run("plan", "--json", "--unchecked", "*", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def on_gpus(jobs):
    return [job["id"] for job in jobs["devices"] if job["flag"] == "--device"]


def test_shared_steps_are_built_once_and_no_job_waits_for_an_absent_runner(maintainer):
    jobs = plan(maintainer)
    assert jobs["tag"] == maintainer.run("tag").stdout.strip()
    whole = [job for job in jobs["shared"] if not job["shard"]]
    assert [job["step"] for job in whole if job["platform"] == "linux-x64"] == [
        "core",
        "plugin-cpu",
    ]
    assert on_gpus(jobs) == []
    archives = {job["id"]: job for job in jobs["archives"]}
    assert [name for name, job in archives.items() if job["required"]] == [
        "cpu-linux-x64",
        "vulkan-linux-x64",
    ]
    assert (archives["rocm-linux-x64"]["executor"], archives["metal-macos-arm64"]["runner"]) == (
        "docker",
        "macos-15",
    )


def test_what_was_never_checked_gets_a_job_only_on_request(maintainer):
    def archives(*flags):
        jobs = json.loads(maintainer.run("plan", "--json", *flags).stdout)
        return {job["variant"] for job in jobs["archives"]}, jobs["left_out"]

    usual, left_out = archives()
    assert "--unchecked win-cuda-12.4" in left_out["win-cuda-12.4-win-x64"]
    assert archives("--unchecked", "metal, win-cuda-12.4")[0] - usual == {"metal", "win-cuda-12.4"}
    assert "Did you mean 'metal'?" in maintainer.run("plan", "--unchecked", "metl").stderr


def test_windows_is_cross_compiled_on_one_core_except_for_cuda(maintainer):
    jobs = plan(maintainer, "--gpu-runners", "gpu-windows-vulkan")
    shared, archives = (
        [job for job in jobs[kind] if job["platform"] == "win-x64"]
        for kind in ("shared", "archives")
    )
    assert [(job["step"], job["runner"]) for job in shared] == [
        ("core", "ubuntu-24.04"),
        ("plugin-mingw-cpu", "ubuntu-24.04"),
    ]
    assert [(job["runner"], job["wine"], job["software_device"]) for job in archives] == [
        ("ubuntu-24.04", True, False),
        ("ubuntu-24.04", True, False),
        ("windows-2022", False, False),
    ]
    assert on_gpus(jobs) == ["win-vulkan-win-x64"]


def test_each_gpu_runner_gets_the_archives_that_name_it(maintainer):
    jobs = plan(maintainer, "--gpu-runners", "gpu-nvidia, other")
    assert on_gpus(jobs) == ["cuda-12.4-linux-x64", "cuda-13-linux-x64"]


def test_a_level_out_of_reach_stops_a_required_archive_and_drops_an_optional_one(maintainer):
    for variant in ("vulkan", "rocm"):
        maintainer.data["variants"][variant]["platforms"]["linux-x64"]["level"] = "hardware"
    maintainer.save()
    result = maintainer.run("plan")
    assert (result.returncode, "vulkan-linux-x64 is required" in result.stderr) == (2, True)
    assert (
        "gpu-amd" in plan(maintainer, "--gpu-runners", "gpu-vulkan")["left_out"]["rocm-linux-x64"]
    )


@pytest.mark.parametrize(("revision", "code"), [("r1", 0), ("r2", 2)])
def test_a_pushed_tag_must_be_a_pins(maintainer, revision, code):
    tag = f"0.5.0-dev-{revision}-0c1e57098bba-mtp-fixed"
    result = maintainer.run("plan", "--tag", tag)
    assert (result.returncode, result.stdout.startswith(tag)) == (code, not code)


def test_the_shipped_matrix_requires_cuda_and_windows_with_its_client(maintainer):
    files.copy(locations.defaults() / "matrix.yaml", maintainer.folder / "matrix.yaml")
    jobs = plan(maintainer)
    archives = [job["id"] for job in jobs["archives"] if job["required"]]
    assert archives == [
        "cpu-linux-x64",
        "vulkan-linux-x64",
        "cuda-12.4-linux-x64",
        "win-cpu-win-x64",
    ]
    assert [job["platform"] for job in jobs["clients"] if job["required"]] == [
        "linux-x64",
        "win-x64",
    ]


def test_each_platform_of_the_release_gets_a_client(maintainer):
    clients = {job["platform"]: job for job in plan(maintainer)["clients"]}
    assert {name: (job["runner"], job["required"]) for name, job in clients.items()} == {
        "linux-x64": ("ubuntu-24.04", True),
        "linux-arm64": ("ubuntu-24.04-arm", False),
        "macos-arm64": ("macos-15", False),
        "win-x64": ("windows-2022", False),
    }
    del maintainer.data["client"]
    maintainer.save()
    assert plan(maintainer)["clients"] == []


def test_arm64_is_compiled_on_x64_and_verified_on_arm64(maintainer):
    jobs = plan(maintainer)
    [archive] = (job for job in jobs["archives"] if job["platform"] == "linux-arm64")
    [device] = jobs["devices"]
    assert (archive["id"], archive["runner"], archive["wine"]) == (
        device["id"],
        "ubuntu-24.04",
        False,
    )
    assert (device["runner"], device["flag"]) == ("ubuntu-24.04-arm", "--full")


def test_each_shard_is_a_job_that_may_fail_and_only_its_archive_downloads_it(maintainer):
    maintainer.data["plugins"]["rocm"]["shards"] = 3
    maintainer.save()
    shards = [job for job in plan(maintainer)["shared"] if job["step"] == "plugin-rocm"]
    assert [job["shard"] for job in shards] == ["1/3", "2/3", "3/3"]
    assert {(job["required"], job["executor"]) for job in shards} == {(False, "docker")}
    assert shards[1]["artifact"] == "shard-rocm-linux-x64-plugin-rocm-2-of-3"
    assert any(image.startswith("rocm/") for image in shards[0]["images"])
