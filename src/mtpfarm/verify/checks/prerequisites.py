"""What some checks need of this machine. Each function says what is missing, if anything is."""

import os
import platform
import shutil
from contextlib import closing

from mtpfarm import machine

_PING_SECONDS = 5


def emulator() -> str:
    return f"qemu-{platform.machine()}"


def emulator_path() -> str | None:
    return shutil.which(emulator()) or shutil.which(f"{emulator()}-static")


def missing_emulator() -> str | None:
    return None if emulator_path() else f"{emulator()} (the package qemu-user)"


def oldest_image(named: str) -> str:
    return os.environ.get("MTPFARM_OLDEST_IMAGE") or named


def missing_image(named: str) -> str | None:
    """The gate pulls nothing."""
    if not machine.may_have_docker():
        return "a Docker Engine"
    import docker  # slow to import
    import requests

    image = oldest_image(named)
    try:
        with closing(docker.from_env(timeout=_PING_SECONDS)) as client:
            client.images.get(image)
    except docker.errors.ImageNotFound:
        return f"the image {image} (`docker pull` it)"
    except (docker.errors.DockerException, requests.RequestException):
        return "a Docker Engine"
    return None
