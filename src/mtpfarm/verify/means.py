"""What some checks need of this machine. Each function says what is missing, if anything is."""

import os
import platform
import shutil
from contextlib import closing

from mtpfarm import machine

WINE = "Wine (on Debian and Ubuntu, the packages wine and wine64)"
_PING_SECONDS = 5


def emulator() -> str:
    return f"qemu-{platform.machine()}"


def emulator_path() -> str | None:
    return shutil.which(emulator()) or shutil.which(f"{emulator()}-static")


def missing_emulator() -> str | None:
    return None if emulator_path() else f"{emulator()} (the package qemu-user)"


def wine() -> tuple[str, str] | None:
    """Its loader and its server."""
    loader, server = shutil.which("wine") or shutil.which("wine64"), shutil.which("wineserver")
    return (loader, server) if loader and server else None


def missing_wine() -> str | None:
    return None if platform.system() == "Windows" or wine() else WINE


def oldest_image(named: str) -> str:
    return os.environ.get("MTPFARM_OLDEST_IMAGE") or named


def missing_image(named: str) -> str | None:
    """The gate pulls nothing."""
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


def missing_gpu(api: str) -> str | None:
    present, what = {
        "cuda": (machine.nvidia_driver(), "an NVIDIA GPU and its driver"),
        "hip": (machine.amd_driver(), "an AMD GPU and its driver"),
        "vulkan": (machine.has_vulkan_driver(), "a Vulkan driver (a recent lavapipe will do)"),
        "metal": (platform.system() == "Darwin", "a Mac"),
    }[api]
    return None if present else what
