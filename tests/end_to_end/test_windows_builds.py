"""Archives for Windows, cross-compiled, and run under Wine."""

import json
import shutil
import zipfile

import pytest

from mtpfarm import files
from mtpfarm.systems.windows import wine
from tests.support.browser import browser_page
from tests.support.command import mtpfarm
from tests.support.needs import give_up
from tests.support.reports import STOCK_1_0, titles


@pytest.fixture(autouse=True)
def needs_wine():
    if missing := wine.missing_wine():
        give_up(f"it needs {missing}")


@pytest.mark.real
def test_a_tiny_project_becomes_a_zip_that_runs_under_wine_and_reproduces(compilable):
    compilable.data["plugins"]["mingw-cpu"]["files"] = "libggml-cpu*.dll"
    compilable.save()
    flags = ("--variant", "win-cpu", "--minimal", "--executor", "native", "--step", "package")
    built = mtpfarm("build", *flags, cwd=compilable.folder)
    assert built.returncode == 0, built.stderr
    [archive] = compilable.cache.glob("steps/package-*/llama-*-win-cpu-x64-minimal.zip")
    assert {"llama-server.exe", "libstdc++-6.dll"} <= set(zipfile.ZipFile(archive).namelist())

    report = json.loads(mtpfarm("verify", archive, "--json").stdout)
    assert (report["build_string"][:12], report["verdict"]) == ("version: 9.9", "has no MTP")
    assert titles(report, "failed") == ["server: starts with MTP"]
    assert {"audit: symbols", "audit: stack"} <= set(titles(report, "passed"))

    again = mtpfarm("reproduce", archive, "--executor", "native", cwd=compilable.folder)
    assert (again.returncode, again.stdout.count(files.sha256_of(archive))) == (0, 2), again.stdout


@pytest.mark.full
@pytest.mark.parametrize("variant", ["win-cpu", "win-vulkan"])
def test_every_check_passes_under_wine_and_the_report_says_so(build_llama, variant):
    built = build_llama("--variant", variant)
    assert (built.code, built.archive.parent) == (0, built.dist), built.output
    assert built.archive.name.endswith(f"-bin-{variant}-x64.zip")
    assert set(titles(built.report, "not run")) <= {"device: is listed"}
    assert built.report["level"] == "run under Wine"
    assert all(c["under_wine"] == (c["group"] != "audit") for c in built.report["checks"])
    names = zipfile.ZipFile(built.archive).namelist()
    assert {"llama-server.exe", "llama.dll", "ggml-rpc.dll"} <= set(names)
    assert len([name for name in names if name.startswith("ggml-cpu-")]) == 14


@pytest.mark.full
def test_stock_fails_the_same_three_routes_as_on_linux(build_llama):
    stock = build_llama("--variant", "win-cpu", "--stock")
    assert (stock.code, titles(stock.report, "failed")) == (1, STOCK_1_0)


@pytest.mark.full
def test_the_zips_are_published_and_the_page_links_to_them(build_llama, tmp_path):
    chosen, archives = [], []
    for variant in ("win-cpu", "win-vulkan"):
        built = build_llama("--variant", variant)
        shutil.copytree(built.dist, tmp_path / "dist", dirs_exist_ok=True)
        chosen += ["--variant", variant]
        archives.append(built.archive)
    assert mtpfarm("keygen", "--out", "keys", cwd=tmp_path).returncode == 0
    result = mtpfarm("publish", *chosen, "--to", "store", "--key", "keys/release.key", cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    with browser_page() as page:
        page.goto((tmp_path / "store/index.html").as_uri())
        assert "run under Wine" in page.inner_text("body")
        for archive in archives:
            link = page.locator(f'a[href$="/{archive.name}"]').first.get_attribute("href")
            assert files.sha256_of(tmp_path / "store" / link) == files.sha256_of(archive)
