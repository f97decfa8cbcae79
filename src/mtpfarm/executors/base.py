"""What both executors offer: a folder with the toolchain in it, and commands that run there."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from mtpfarm.events import Halt

INSTALLER = Path(__file__).with_name("install_conda.py")
BESIDE = "beside"
"""The folder of a toolchain that holds a second conda environment."""
PROXY_VARIABLES = tuple(
    spelling
    for name in ("http_proxy", "https_proxy", "no_proxy", "all_proxy")
    for spelling in (name, name.upper())
)

OnLine = Callable[[str], None]


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    cwd: str = "."
    """Relative to the workspace, as is every path in a command."""
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    parallel: bool = False
    """It takes `-j`, and can keep every core busy."""


@dataclass(frozen=True, kw_only=True)
class Environment:
    """A toolchain, in the forms that the executors install it from."""

    name: str
    platform: str
    packages: str
    """JSON: conda packages as the installer reads them, apt's names, or names of programs."""
    digest: str
    kind: Literal["conda", "image", "host"] = "conda"
    image: str | None = None
    work_gib: int = 0
    """The free disk that a step needs."""
    variables: tuple[str, ...] = ()
    """Those of the host that name the folders of its parts."""


@dataclass(frozen=True)
class Capacity:
    cores: int
    memory: int


class Workspace(Protocol):
    def put(self, source: Path, destination: str) -> None: ...

    def run(self, command: Command, on_line: OnLine, halt: Halt | None = None) -> int: ...

    def free_bytes(self) -> int: ...

    def get(self, source: str, destination: Path) -> None: ...


class Executor(Protocol):
    def capacity(self) -> Capacity:
        """Of the machine that runs the commands."""

    def obstacle(self, environment: Environment) -> str | None:
        """Why it cannot run this toolchain."""

    def prepare(self, environment: Environment) -> None:
        """Install the toolchain, unless it is there."""

    def workspace(
        self, environment: Environment, scratch: Path
    ) -> AbstractContextManager[Workspace]:
        """An empty folder but for `toolchain`. The executor may use `scratch` on this machine."""


def command_variables(root: str, ccache: str) -> dict[str, str]:
    """All that a command inherits. Nothing of the user's reaches a compiler."""
    return {
        "PATH": f"{root}/toolchain/bin:{root}/toolchain/{BESIDE}/bin:/usr/bin:/bin",
        "HOME": f"{root}/home",
        "TMPDIR": f"{root}/home",
        "LC_ALL": "C",
        "TZ": "UTC",
        "SOURCE_DATE_EPOCH": "0",
        "GIT_CEILING_DIRECTORIES": root,
        "CCACHE_DIR": ccache,
        "CCACHE_BASEDIR": root,
        "CCACHE_DEPEND": "1",  # a miss then costs no run of the preprocessor
        "CCACHE_SLOPPINESS": "pch_defines,time_macros",  # or it skips precompiled headers
        # The compiler's own bytes differ with the folder that it is installed in.
        "CCACHE_COMPILERCHECK": "%compiler% --version",
    }


def host_variables(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def network_variables(ca_bundle: str | None) -> dict[str, str]:
    """What a command that downloads inherits as well."""
    variables = host_variables(*PROXY_VARIABLES, "npm_config_registry", "NPM_CONFIG_REGISTRY")
    if ca_bundle:
        variables |= {"SSL_CERT_FILE": ca_bundle, "NODE_EXTRA_CA_CERTS": ca_bundle}
    return variables


def host_ca_bundle() -> Path | None:
    named = host_variables("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
    return next((Path(name).resolve() for name in named.values()), None)
