"""The last step: from the other steps' outputs to the archive, its test bundle and companion."""

import json
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from mtpfarm import files
from mtpfarm.archive import document, manifest, names, packing, tarball, zipball
from mtpfarm.compile import changes, describe, licences, runtime
from mtpfarm.compile.plan import WEB_UI_LICENCES, Plan, test_programs
from mtpfarm.compile.runner import Runner
from mtpfarm.compile.session import Session
from mtpfarm.compile.step import Step
from mtpfarm.compile.toolchain import LockedToolchain, library_paths, licence_paths
from mtpfarm.errors import StepError
from mtpfarm.source import series

NAME = "package"
# With this module, they decide an archive's bytes where the manifest does not.
_FORMATS = (packing, tarball, zipball)
_MODULES = (describe, document, licences, manifest, names, runtime, series, *_FORMATS)
_CODE = [Path(__file__), *(Path(str(module.__file__)) for module in _MODULES)]


def inputs(plan: Plan) -> dict[str, object]:
    # As text, since the order of a manifest's keys is part of its bytes.
    manifest_fields = describe.manifest(plan, entries={}).model_dump(mode="json")
    return {
        "steps": {step.name: step.key for step in plan.steps},
        "manifest": {name: files.digest(json.dumps(v)) for name, v in manifest_fields.items()},
        "mtpfarm's code": files.code_digest(*_CODE),
    }


def key(plan: Plan) -> str:
    return files.digest(inputs(plan))


def is_shared(plan: Plan) -> bool:
    """A companion is too large to be worth it."""
    return plan.runtime is None


def archive(plan: Plan, runner: Runner) -> Path:
    """The archive in the cache. Its test bundle, and any companion, is beside it."""
    cache, shared = runner.cache, is_shared(plan)
    entry = cache.find(NAME, key(plan), shared=shared)
    if entry is None:
        make = partial(_make, plan, runner, runner.outputs(plan.steps))
        entry = cache.add(NAME, key(plan), make, shared=shared)
    cache.touch((step.name, step.key) for step in plan.steps)
    return entry / plan.target.archive_name


def companions(archive: Path) -> list[Path]:
    """The test bundle and any runtime, of an archive in the cache."""
    return sorted(archive.parent.glob(f"*-llama-*{names.split(archive)[1]}"))


def _make(
    plan: Plan, runner: Runner, entries: dict[str, Path], output: Path, scratch: Path
) -> None:
    toolchain = plan.toolchains[plan.core.environment.name]
    gathered, finished = scratch / "gathered", scratch / "finished"
    folder = finished / "archive"
    described = describe.manifest(plan, entries)
    with runner.session(NAME, key(plan), toolchain.environment, scratch) as session:
        _gather(plan, entries, gathered)
        if plan.target.is_for_windows:
            _bundle_for_windows(toolchain, session, gathered, finished)
        else:
            _bundle(plan, toolchain, described.limits, session, gathered, finished)
        for name, path in licence_paths(toolchain.row.licences).items():
            _take(toolchain, session, path, folder / name)

        _add_documents(plan, runner, entries, folder)
        described = described.model_copy(update={"files": manifest.list_files(folder)})
        described.write(folder / manifest.MANIFEST)

        packed = output / plan.target.archive_name
        packing.pack(folder, plan.target.folder_name, packed)
        packing.pack(finished / "tests", plan.target.folder_name, names.tests_beside(packed))
        if plan.runtime and described.companion:
            companion = names.companion_beside(packed, described.companion.prefix)
            os.link(_packed_runtime(runner, plan.runtime, companion.name), companion)
    changes.record(output, inputs(plan))


def _bundle(
    plan: Plan,
    toolchain: LockedToolchain,
    limits: manifest.Limits,
    session: Session,
    gathered: Path,
    finished: Path,
) -> None:
    def in_workspace(paths: Iterable[Path]) -> list[str]:
        return [path.relative_to(gathered.parent).as_posix() for path in sorted(paths)]

    session.workspace.put(gathered, gathered.name)
    binaries = in_workspace(filter(files.is_elf, gathered.glob("*/*")))
    commands = runtime.bundling(toolchain, f"{gathered.name}/archive", binaries)
    if toolchain.row.kind == "conda":
        # A vendor's compiler may add its own folders to the library path.
        if plan.toolchains[plan.target.backend.toolchain].row.image:
            plugins = in_workspace((gathered / "archive").glob(plan.plugins[-1][1]))
            commands += map(runtime.looking_beside_itself, plugins)
        if limits.oldest_image:
            commands += runtime.glibc(toolchain, f"{gathered.name}/tests/{manifest.OLDEST_GLIBC}")
    for command in commands:
        session.run(command)
    session.workspace.get(gathered.name, finished)
    for library in library_paths(toolchain.row.bundle):
        runtime.use_host_trust_store(finished / "archive" / runtime.private_name(library))


def _bundle_for_windows(
    toolchain: LockedToolchain, session: Session, gathered: Path, finished: Path
) -> None:
    """Windows looks beside the program first, so its libraries keep their names."""
    gathered.rename(finished)
    for name, path in library_paths(toolchain.row.bundle).items():
        # GCC's own come with debug sections. The others may be signed, and stay as they are.
        if toolchain.row.cross and not path.startswith("toolchain/target/"):
            session.run(toolchain.command("{triplet}-strip", "--strip-unneeded", "-o", name, path))
            path = name
        _take(toolchain, session, path, finished / "archive" / name)


def _take(toolchain: LockedToolchain, session: Session, path: str, destination: Path) -> None:
    try:
        session.workspace.get(path, destination)
    except FileNotFoundError as error:
        raise StepError(f"Toolchain '{toolchain.name}' has no {path}.") from error


def _packed_runtime(runner: Runner, step: Step, name: str) -> Path:
    """Cached apart: it is large, and no patch changes it. Its folder is named as upstream's."""
    libraries, top = runner.output(step) / "files", names.split(Path(name))[0]
    code = files.code_digest(*(Path(str(module.__file__)) for module in _FORMATS))
    entry = runner.cache.obtain(
        "companion",
        files.digest([step.key, name, code]),
        lambda output, _: packing.pack(libraries, top, output / name),
    )
    return entry / name


def _gather(plan: Plan, entries: dict[str, Path], into: Path) -> None:
    tests = test_programs(plan.target)
    (into / "tests").mkdir(parents=True)
    for path in (entries[plan.core.name] / "bin").iterdir():
        is_test = path.name.removesuffix(".exe") in tests
        files.copy(path, into / ("tests" if is_test else "archive") / path.name)
    for step, glob in plan.plugins:
        libraries = list((entries[step.name] / "bin").glob(glob))
        if not libraries:
            raise StepError(f"Step {step.name} made no file that matches '{glob}'.")
        for path in (*libraries, *entries[step.name].glob("licenses")):
            files.copy(path, into / "archive" / path.name)


def _add_documents(plan: Plan, runner: Runner, entries: dict[str, Path], folder: Path) -> None:
    store = runner.store
    documents = {"LICENSE": store.read(plan.tree, "LICENSE")}
    for name, text in licences.source_licences(store, plan.tree).items():
        documents[f"licenses/{name}"] = text
    if plan.web_ui:
        documents["licenses/web-ui.txt"] = (
            entries[plan.web_ui.name] / WEB_UI_LICENCES
        ).read_bytes()
    for patch in plan.patches:
        documents[f"patches/{patch.name}"] = patch.content
    if plan.patches:
        documents[series.COMBINED] = series.combine(store, plan.target.pin.commit, plan.tree)
    for name, content in documents.items():
        files.write(folder / name, content)
