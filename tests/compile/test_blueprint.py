import pytest

from mtpfarm.archive.manifest import Manifest
from mtpfarm.compile import describe, package
from mtpfarm.compile.blueprint import Blueprint
from mtpfarm.compile.plan import plan_with
from mtpfarm.errors import ArchiveError, UsageError


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"minimal": True, "stock": True},
        {"variant": "vulkan"},
        {"variant": "cuda-12.4", "gpu_archs": "86,90"},
        {"variant": "rocm", "toolchain": "debian"},
        {"variant": "metal", "on": "macos-arm64"},
    ],
)
def test_a_manifest_alone_gives_the_plan_that_it_came_from(tiny, choices):
    plan = tiny.plan(**choices)
    manifest = Manifest.parse(describe.manifest(plan, {}).to_json().encode(), "manifest")
    blueprint = Blueprint.in_manifest(manifest)
    target, toolchains = blueprint.target(manifest), blueprint.locked_toolchains()
    again = plan_with(toolchains, target, tiny.farm().store, plan.tree, plan.patches)
    assert package.inputs(again) == package.inputs(plan)
    assert again.target.archive_name == plan.target.archive_name


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda _: None, UsageError, "has no blueprint"),
        (lambda whole: whole | {"toolchains": {}}, ArchiveError, "not those that it uses"),
        (lambda whole: whole | {"new": 1}, ArchiveError, "later mtpfarm: blueprint.new"),
    ],
)
def test_a_blueprint_that_cannot_be_followed_says_why(tiny, change, error, message):
    manifest = describe.manifest(tiny.plan(), {})
    with pytest.raises(error, match=message):
        Blueprint.in_manifest(manifest.model_copy(update={"blueprint": change(manifest.blueprint)}))
