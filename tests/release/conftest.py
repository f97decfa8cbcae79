import pytest

from mtpfarm import files
from mtpfarm.release import wheel
from tests.support.releases import Maintainer


@pytest.fixture(scope="session")
def real_wheel(tmp_path_factory):
    return wheel.make(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def maintainer(tmp_path, real_wheel, monkeypatch):
    def made_once(folder):
        files.copy(real_wheel, folder / real_wheel.name)
        return folder / real_wheel.name

    monkeypatch.setattr(wheel, "make", made_once)
    return Maintainer(tmp_path / "maintainer")


@pytest.fixture
def folder(tmp_path):
    """A store that is a folder."""
    return tmp_path / "store"
