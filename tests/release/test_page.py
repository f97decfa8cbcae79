"""The download page, in Chromium."""

import subprocess

import pytest

from tests.support.browser import browser_page
from tests.support.needs import program
from tests.support.servers import serving

pytestmark = pytest.mark.real

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def site(maintainer, folder):
    withdrawn = maintainer.add_required()
    maintainer.publish(str(folder))
    maintainer.add_required(revision=2)
    maintainer.add("cuda-12.4")
    maintainer.add("win-cpu")
    maintainer.publish(str(folder))
    maintainer.publisher(str(folder)).yank(withdrawn, MARKUP)
    paths = (path for path in folder.rglob("*") if path.is_file())
    with serving({f"/dl/{path.relative_to(folder)}": path.read_bytes() for path in paths}) as port:
        yield f"http://127.0.0.1:{port}/dl/index.html"


@pytest.mark.parametrize("width", [1280, 360])
def test_it_tells_each_machine_its_file_and_fits_the_screen(site, maintainer, folder, width):
    with browser_page(viewport={"width": width, "height": 800}) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(site)
        cuda = page.locator("article", has_text="NVIDIA").inner_text()
        file = (
            maintainer.index(str(folder))
            .releases[1]
            .files[maintainer.target("cuda-12.4").archive_name]
        )
        for fact in (
            "glibc 2.28",
            "driver 525.60.13",
            "audited",
            file.sha256,
            "KiB",
            "cudart-llama",
        ):
            assert fact in cuda
        assert "run under Wine" in page.locator("article", has_text="Windows").inner_text()
        assert page.get_by_text(f"Withdrawn: {MARKUP}").is_visible()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert requested == [site]
        links = page.eval_on_selector_all("a", "links => links.map(link => link.href)")
        assert all(page.request.get(link).ok for link in links)


def test_the_copied_commands_download_check_and_unpack(site, tmp_path):
    program("minisign")
    with browser_page(permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(site)
        cuda = page.locator("article", has_text="NVIDIA")
        cuda.get_by_text("by hand").click()
        cuda.get_by_role("button", name="Copy").click()
        cuda.get_by_role("button", name="Copied").wait_for()
        commands = page.evaluate("navigator.clipboard.readText()")
    subprocess.run(["sh", "-c", commands], cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, check=True)
    [unpacked] = tmp_path.glob("llama-*-r2-*-mtp-fixed/")
    assert {"llama-server", "libcudart.so.12"} <= {path.name for path in unpacked.iterdir()}
