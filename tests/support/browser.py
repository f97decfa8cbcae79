from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.needs import program

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]


@contextmanager
def browser_page(**options):
    executable = program("chromium", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_OFFLINE)
        try:
            yield browser.new_page(**options)
        finally:
            browser.close()
