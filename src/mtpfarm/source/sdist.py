"""Take a commit's git objects out of a Python source package."""

import os
import tarfile
from pathlib import Path, PurePosixPath

import pypi_simple
import requests

from mtpfarm.errors import SourceError
from mtpfarm.files import sha256_of
from mtpfarm.matrix.model import SourcePackage
from mtpfarm.source.git import git

# To connect, and between two reads. A caching proxy may fetch the whole file before it answers.
_INDEX_TIMEOUT = (5, 15)
_FILE_TIMEOUT = (5, 180)


def as_repository(package: SourcePackage, scratch: Path) -> Path:
    """A new repository with the package's objects, and none of its configuration or hooks."""
    download = scratch / "package.tar.gz"
    _download(package, download)
    if (actual := sha256_of(download)) != package.sha256:
        raise SourceError(
            f"{package.name} {package.version} has SHA-256 {actual}, "
            f"and the matrix says {package.sha256}"
        )
    git(scratch, "init", "--quiet", "--bare", "--template=", "package.git")
    repository = scratch / "package.git"
    with tarfile.open(download) as tar:
        for member in tar:
            below_top = PurePosixPath(*PurePosixPath(member.name).parts[1:])
            if member.isfile() and below_top.is_relative_to(package.repository):
                name = below_top.relative_to(package.repository)
                if (
                    name.match("objects/??/*")
                    or name.match("objects/pack/*")
                    or str(name) == "shallow"
                ):
                    tar.extract(
                        member.replace(name=str(name), deep=False), repository, filter="data"
                    )
    return repository


def _download(package: SourcePackage, path: Path) -> None:
    index = os.environ.get("PIP_INDEX_URL") or pypi_simple.PYPI_SIMPLE_ENDPOINT
    try:
        with pypi_simple.PyPISimple(index) as client:
            page = client.get_project_page(package.name, timeout=_INDEX_TIMEOUT)
            for file in page.packages:
                if file.version == package.version and file.filename.endswith(".tar.gz"):
                    client.download_package(file, path, verify=False, timeout=_FILE_TIMEOUT)
                    return
    except requests.HTTPError as error:
        raise SourceError(f"the package index answered {error.response.status_code}") from error
    except requests.RequestException as error:
        raise SourceError(f"the package index is out of reach ({type(error).__name__})") from error
    except (pypi_simple.NoSuchProjectError, pypi_simple.UnsupportedContentTypeError):
        pass
    raise SourceError(f"the package index has no source of {package.name} {package.version}")
