"""The Dockerfile and build context of a toolchain's image."""

import re
from importlib.metadata import version

import jinja2

from mtpfarm import locations
from mtpfarm.errors import UsageError
from mtpfarm.executors.base import INSTALLER, Environment

PREFIX = "/opt/toolchain"
CA_BUNDLE = "ca/host.pem"


def install_label(environment: Environment) -> str:
    """Marks the layers of the stage that saw the host's settings."""
    return f"mtpfarm.install={environment.digest[:16]}"


def build_context(environment: Environment, base_image: str) -> dict[str, bytes]:
    """Content by path. A CA bundle may be added as `CA_BUNDLE`; it stays out of the image."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", base_image):
        raise UsageError(f"{base_image!r} is not the name of an image.")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(locations.defaults() / "docker"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    dockerfile = templates.get_template("conda.Dockerfile.j2").render(
        base_image=base_image,
        name=environment.name,
        install_label=install_label(environment),
        prefix=PREFIX,
        ca_bundle=CA_BUNDLE,
        installer=INSTALLER.name,
        rattler_version=version("py-rattler"),
    )
    return {
        "Dockerfile": dockerfile.encode(),
        INSTALLER.name: INSTALLER.read_bytes(),
        "packages.json": environment.packages.encode(),
        "ca/README": b"To trust a proxy's certificates, save its CA bundle here as host.pem.\n",
    }
