"""The server's web UI is there: its page loads, and so does each asset that the page names."""

import re
from urllib.parse import urljoin

from mtpfarm.errors import ServerStartError
from mtpfarm.formats.report import Check, outcome
from mtpfarm.verify.canary import models
from mtpfarm.verify.routes.route import CANARY_ARGUMENTS, Subject
from mtpfarm.verify.under_test.http_client import ReplyError, loopback_session

GROUP, NAME = "archive", "web UI"
_ASSET = re.compile(r"""["'](\.?/?[\w./-]+\.(?:js|css))(?:\?[^"']*)?["']""")


def check_web_ui(subject: Subject) -> Check:
    arguments = [*subject.canaries.arguments(models.hybrid), *CANARY_ARGUMENTS]
    try:
        with subject.serving(arguments) as server:
            problems, assets = page_problems(server.url + "/")
    except (ServerStartError, ReplyError) as error:
        problems, assets = [f"the server failed: {error}"], 0
    return outcome(GROUP, NAME, problems, f"the page and its {assets} assets load")


def page_problems(url: str) -> tuple[list[str], int]:
    with loopback_session() as session:
        page = session.get(url, timeout=10)
        if not page.ok:
            return [f"GET / answered {page.status_code}"], 0
        assets = sorted(set(_ASSET.findall(page.text)))
        missing = [name for name in assets if not session.get(urljoin(url, name), timeout=10).ok]
    problems = (
        [f"{name} does not load" for name in missing] if assets else ["the page has no script"]
    )
    return problems, len(assets)
