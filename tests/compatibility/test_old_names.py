"""Every public name of a release keeps working.

A line of the stored list is `module`, `module:name` or `module:Class.member`. What can be called
has its parameters after it, and one with `=` had a default.
"""

import dataclasses
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from mtpfarm.compatibility.moves import RENAMED_KEYWORDS

RELEASED = (Path(__file__).with_name("stored") / "names-1.txt").read_text().splitlines()


def fault_of(line):
    name, _, parameters = line.partition("(")
    module, _, path = name.partition(":")
    found = owner = importlib.import_module(f"mtpfarm.{module}")
    for part in filter(None, path.split(".")):
        owner, fields = (
            found,
            {each for cls in getattr(found, "__mro__", ()) for each in annotated(cls)},
        )
        if not hasattr(found, part):
            return None if part in fields else "is gone"
        found = getattr(found, part)
    return call_fault(owner, found, parameters.removesuffix(")")) if parameters else None


def annotated(cls):
    return vars(cls).get("__annotations__", ())


def call_fault(owner, found, parameters):
    cls = found if inspect.isclass(found) else owner
    where = f"{getattr(cls, '__module__', '')[8:]}:{cls.__name__}"
    renamed = RENAMED_KEYWORDS.get(where, {})
    signature = inspect.signature(getattr(found, "body", found))
    now = [each for each in signature.parameters.values() if each.name != "self"]
    signature = signature.replace(parameters=now)

    old = [each for each in parameters.split(", ") if each]
    names = {each: renamed.get(each.rstrip("="), each.rstrip("=")) for each in old if each != "*"}
    positional = [names[each] for each in old[: old.index("*") if "*" in old else None]]
    if any(name not in ("_", each.name) for name, each in zip(positional, now, strict=False)):
        return "has its parameters in another order"
    for given in (list(names), [each for each in names if not each.endswith("=")]):
        used = [names[each] for each in given]
        try:
            by_place = [name for name in used if name in positional]
            signature.bind(*by_place, **{name: 0 for name in used if name not in positional})
            if "_" not in used and "*" not in old:
                signature.bind(**dict.fromkeys(used, 0))
        except TypeError as error:
            return str(error)
    return None


def test_each_released_name_is_there_and_takes_its_arguments():
    assert len(RELEASED) > 1500
    assert {line: fault for line in RELEASED if (fault := fault_of(line))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "archive.report:Nothing",
        "archive.report:Check.nothing",
        "archive.packing:unpack(into, archive)",
        "archive.packing:unpack(archive, into, strip=)",
        "archive.packing:unpack(archive, into=)",
    ],
)
def test_the_walk_sees_a_break(line):
    assert fault_of(line)


@pytest.mark.parametrize(
    "code",
    [
        "import mtpfarm.archive.report as old, mtpfarm.formats.report as new; assert old is new",
        "from mtpfarm.archive import tarball; tarball.pack",
        "from mtpfarm.compile.cache import StepCache",
        "from mtpfarm.verify.server import *; from mtpfarm.executors.base import *; run, INSTALLER",
        "from mtpfarm.verify.audit import audit; assert callable(audit)",
        "from mtpfarm.verify import server, wine; server.Launch, server.serving, wine.Wine",
    ],
)
def test_an_old_import_works_as_the_first_one(code):
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_old_keywords_and_attributes(tmp_path):
    from mtpfarm.source.carry import Carried, Fate
    from mtpfarm.stores.folder import FolderStore
    from mtpfarm.verify.routes.route import Subject

    assert Carried(patch="a", fate=Fate.MERGED).fate == "merged"
    assert dataclasses.replace(Subject(tmp_path, aviary=1), aviary=2).aviary == 2
    store = FolderStore(tmp_path)
    store.claim(shelf="tag", name="file", content=b"")
    assert store.names(shelf="tag") == {"file"}


def test_an_old_host_still_gets_its_archive(maintainer):
    from mtpfarm.release.choice import choose
    from mtpfarm.release.host import Host, detect

    maintainer.add_required()
    with maintainer.contents() as contents:
        host = Host(platform="linux-x64", glibc="2.36", libraries={"libvulkan.so.1": ""})
        hosts = (host, dataclasses.replace(host, has_vulkan_gpu=True))
        chosen = [choose(contents.release, each, None).archive.variant for each in hosts]
    assert (chosen, type(detect())) == (["cpu", "vulkan"], Host)
