"""`bump` on real commits, from a clone that the source packages fill."""

import pytest
import yaml

from mtpfarm import files, locations
from mtpfarm.matrix.model import SourcePackage
from mtpfarm.matrix.project import Project
from mtpfarm.source.git import git
from tests.support.command import mtpfarm

pytestmark = pytest.mark.real

NEAR = "std::vector<int32_t> i_batch_end;"  # in the context of the first patch
AUGUST = "4df29be4f4c3673f428170fda944a5b19f743bb8"
AUGUST_PACKAGE = SourcePackage(
    name="llama-cpp-python",
    version="0.3.35",
    sha256="1139dbb54509074b70893fab8554e3b079aa9f4d312058ce4018ef0019e3de12",
)


@pytest.fixture(scope="module")
def clone(real_farm, tmp_path_factory):
    folder, store, matrix = (
        tmp_path_factory.mktemp("clone"),
        real_farm.store,
        real_farm.project.matrix,
    )
    store.fetch_commit(AUGUST, matrix.upstream, AUGUST_PACKAGE)
    git(folder, "init", "--quiet")
    for name in ("0.5", "1.0"):
        real_farm.fetch(matrix.pins[name])
        git(
            folder,
            "fetch",
            "--quiet",
            "--depth=1",
            store.path,
            f"{matrix.pins[name].commit}:{name}",
        )
    git(folder, "fetch", "--quiet", "--depth=1", store.path, f"{AUGUST}:august")
    return folder


@pytest.mark.parametrize("name", ["1.0", "august"])
def test_the_account_of_the_series_of_0_5_is_what_git_am_finds(clone, tmp_path, name):
    data = yaml.safe_load((locations.defaults() / "matrix.yaml").read_bytes())
    data |= {"pins": {"0.5": data["pins"]["0.5"]}, "default_pin": "0.5"}
    del data["series"]["1.0"]
    files.write(tmp_path / "matrix.yaml", before := yaml.safe_dump(data).encode())
    result = mtpfarm("bump", name, "--executor", "native", cwd=tmp_path, MTPFARM_SOURCE=str(clone))
    assert (result.returncode, (tmp_path / "matrix.yaml").read_bytes()) == (4, before), (
        result.stderr
    )

    fates = dict(line.split()[:2] for line in result.stdout.splitlines() if line[:2] == "00")
    patches = sorted((locations.defaults() / "patches/0.5").glob("*.patch"))
    assert list(fates) == [patch.name for patch in patches]
    [work] = tmp_path.glob("work/*")
    stopped_at = git(work, "log", "-1", "--format=%f", "REBASE_HEAD")
    first = next(patch for patch, fate in fates.items() if fate == "conflicts")
    assert stopped_at.startswith(first[5:].removesuffix(".patch"))


def test_an_edit_near_the_patched_lines_becomes_a_pin_that_builds(clone, build_llama, tmp_path):
    build_llama("--minimal")  # fills ccache
    git(clone, "checkout", "--quiet", "--detach", "1.0")
    path = clone / "common/speculative.cpp"
    path.write_text(path.read_text().replace(NEAR, f"{NEAR} // edited upstream", 1))
    git(clone, "commit", "--quiet", "--all", "--message", "edit")
    git(clone, "tag", "b12345")
    files.copy(locations.defaults() / "matrix.yaml", tmp_path / "matrix.yaml")
    before = (tmp_path / "matrix.yaml").read_text().splitlines()

    def run(*arguments):
        result = mtpfarm(*arguments, cwd=tmp_path, MTPFARM_SOURCE=str(clone))
        assert result.returncode == 0, result.stdout + result.stderr
        return " ".join(result.stdout.split())

    said = run("bump", "b12345", "--executor", "native")
    for line in ("from pin 1.0", ".patch merged", "branch ok ok ok", "slot copy WRONG WRONG ok"):
        assert line in said
    after = iter((tmp_path / "matrix.yaml").read_text().splitlines())
    assert all(line in after for line in before)
    pins = Project.load(tmp_path / "matrix.yaml").matrix.pins
    assert pins["b12345"].stock_fails == pins["1.0"].stock_fails
    assert "applies" in run("patches.check", "--pin", "b12345")
    assert "(build 12345, " in run("build", "--minimal", "--pin", "b12345", "--executor", "native")
