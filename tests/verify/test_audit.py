"""Each fault is planted in a small real binary, and must be named."""

import subprocess

import pytest

from mtpfarm.archive.report import Status
from mtpfarm.verify.audit import audit
from tests.support.manifests import manifest_of

pytestmark = pytest.mark.real

LIBRARY = "int answer(void) { return 42; }"
PROGRAM = "int answer(void); int main(void) { return answer(); }"


@pytest.fixture
def compile_c(gcc_prefix, tmp_path):
    tools = gcc_prefix / "bin"
    [gcc] = tools.glob("*-linux-gnu-gcc")

    def compile_c(name, source, *flags, rpath="$ORIGIN"):
        path = tmp_path / "archive" / name
        path.parent.mkdir(exist_ok=True)
        argv = [gcc, "-fPIC", "-o", path, "-xc", "-", f"-L{path.parent}", *flags]
        subprocess.run(argv, input=source, text=True, check=True)
        change = ["--remove-rpath"] if rpath is None else ["--set-rpath", rpath]
        subprocess.run([tools / "patchelf", *change, path], check=True)

    return compile_c


@pytest.fixture
def folder(compile_c, tmp_path):
    compile_c("libanswer.so.1", LIBRARY, "-shared")
    (tmp_path / "archive/libanswer.so").symlink_to("libanswer.so.1")
    compile_c("program", PROGRAM, "-lanswer")
    return tmp_path / "archive"


def faults(folder, manifest=None, **limits):
    checks = audit(folder, manifest or manifest_of(folder, **limits))
    return {check.name: check.detail for check in checks if check.status is not Status.PASSED}


def test_a_clean_folder_passes(folder):
    assert faults(folder) == {}


def test_changed_missing_and_extra_files_are_all_named(folder):
    for name in ("changed", "gone"):
        (folder / name).write_text("one")
    manifest = manifest_of(folder)
    (folder / "changed").write_text("two")
    (folder / "gone").rename(folder / "extra")
    assert faults(folder, manifest) == {
        "files": "changed differs from the manifest; extra is not in the manifest; gone is missing"
    }


def test_a_newer_glibc(folder, compile_c):
    source = "#include <sys/random.h>\nint main(void) { char c; return getrandom(&c, 1, 0); }"
    compile_c("random", source)
    assert faults(folder, glibc="2.17") == {"glibc": "random needs GLIBC_2.25"}


def test_a_library_that_is_not_shipped(folder, compile_c):
    source = "int omp_get_max_threads(void); int main(void) { return omp_get_max_threads(); }"
    compile_c("threads", source, "-fopenmp")
    assert "threads needs libgomp.so.1, which is not shipped" in faults(folder)["libraries"]


def test_a_shipped_library_that_is_too_old(folder, compile_c, tmp_path):
    def library(version):
        (tmp_path / "map").write_text(f"{version} {{ global: answer; }};")
        compile_c("libanswer.so.1", LIBRARY, "-shared", f"-Wl,--version-script={tmp_path}/map")

    library("ANSWER_2")
    compile_c("program", PROGRAM, "-lanswer")
    library("ANSWER_1")
    assert "needs ANSWER_2, which the shipped libanswer.so lacks" in faults(folder)["glibc"]


@pytest.mark.parametrize(
    ("rpath", "fault"),
    [
        ("$ORIGIN:/build/bin", "looks in /build/bin"),
        ("$ORIGIN:", "looks in the current folder"),
        (None, "does not look beside itself"),
    ],
)
def test_a_bad_library_path(folder, compile_c, rpath, fault):
    compile_c("program", PROGRAM, "-lanswer", rpath=rpath)
    assert faults(folder) == {"library path": f"program {fault}"}


def test_a_plugin_with_an_undefined_symbol(folder, compile_c):
    compile_c("libplugin.so", "int lost(void); int init(void) { return lost(); }", "-shared")
    assert faults(folder) == {"symbols": "libplugin.so has undefined symbols: lost"}


def test_several_faults_are_reported_together(folder):
    (folder / "dangling").symlink_to("nothing")
    (folder / "escaping").symlink_to("..")
    (folder / "balloon").write_bytes(b"\x7fELF" + bytes(6 * 2**20))
    assert faults(folder) == {
        "files": "balloon is a damaged ELF file",
        "links": "dangling points to nothing; escaping points outside the folder",
        "size": "6 MiB is over the budget of 5",
    }
