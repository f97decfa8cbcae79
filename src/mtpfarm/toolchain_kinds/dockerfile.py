"""Render a Dockerfile from one of the templates in `docker/`."""

import re
import shlex

from mtpfarm import locations
from mtpfarm.errors import UsageError
from mtpfarm.toolchain_kinds.base import Environment

PREFIX = "/opt/toolchain"
CA_BUNDLE = "ca/host.pem"


def install_label(environment: Environment) -> str:
    """Marks the layers of the stage that saw the host's settings."""
    return f"mtpfarm.install={environment.digest[:16]}"


def render(template: str, image: str, **values: object) -> bytes:
    import jinja2  # slow to import

    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", image):
        raise UsageError(f"{image!r} is not the name of an image.")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(locations.defaults() / "docker"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.filters["quote"] = _quote
    return templates.get_template(template).render(base_image=image, **values).encode()


def _quote(word: str) -> str:
    """For the shell of a RUN line, which a line break would end in spite of any quotes."""
    if not word.isprintable():
        raise UsageError(f"{word!r} cannot stand in a Dockerfile. Take out its control characters.")
    return shlex.quote(word)
