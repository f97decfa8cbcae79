import json
from dataclasses import replace

import pytest

from mtpfarm import toolchain_kinds
from mtpfarm.errors import ToolchainError, UsageError
from mtpfarm.events import Silent
from mtpfarm.executors.native import NativeExecutor


@pytest.mark.real
def test_a_package_with_another_hash_is_not_installed(gcc, tmp_path):
    [ninja] = [package for package in json.loads(gcc.packages) if package["name"] == "ninja"]
    forged = replace(gcc, packages=json.dumps([ninja | {"sha256": "0" * 64}]))
    with pytest.raises(ToolchainError, match=r"(?i)hash") as raised:
        NativeExecutor(tmp_path, Silent()).prepare(forged)
    assert "Traceback" not in str(raised.value)
    assert not list(tmp_path.glob("toolchains/*/bin"))


@pytest.mark.linux
def test_a_base_images_name_cannot_add_to_the_dockerfile(gcc):
    with pytest.raises(UsageError, match="not the name of an image"):
        toolchain_kinds.build_context(gcc, "debian\nRUN true")
