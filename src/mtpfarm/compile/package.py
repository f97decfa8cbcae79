"""The last step: from the other steps' outputs to the archive, its test bundle and companion."""

import json
import os
from functools import partial
from pathlib import Path

from mtpfarm import files
from mtpfarm.archive import document, manifest, tarball
from mtpfarm.compile import changes, describe, licences, runtime
from mtpfarm.compile.plan import WEB_UI_LICENCES, Plan, test_programs
from mtpfarm.compile.runner import Runner
from mtpfarm.compile.step import Step
from mtpfarm.compile.toolchain import licence_paths
from mtpfarm.errors import StepError
from mtpfarm.source import series

NAME = "package"
# With this module, they decide an archive's bytes where the manifest does not.
_MODULES = (describe, document, licences, manifest, runtime, series, tarball)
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


def _make(
    plan: Plan, runner: Runner, entries: dict[str, Path], output: Path, scratch: Path
) -> None:
    toolchain = plan.toolchains[plan.core.environment.name]
    gathered, finished = scratch / "gathered", scratch / "finished"
    folder = finished / "archive"
    described = describe.manifest(plan, entries)
    with runner.session(NAME, key(plan), toolchain.environment, scratch) as session:
        _gather(plan, entries, gathered)
        binaries = [
            path.relative_to(scratch).as_posix()
            for path in sorted(gathered.glob("*/*"))
            if files.is_elf(path)
        ]
        session.workspace.put(gathered, gathered.name)
        commands = runtime.bundling(toolchain, f"{gathered.name}/{folder.name}", binaries)
        # A vendor's compiler may add its own folders to the library path.
        if (
            toolchain.row.kind == "conda"
            and plan.toolchains[plan.target.backend.toolchain].row.image
        ):
            commands += [
                runtime.looking_beside_itself(path.relative_to(scratch).as_posix())
                for path in sorted((gathered / folder.name).glob(plan.plugins[-1][1]))
            ]
        if described.limits.oldest_image and toolchain.row.kind == "conda":
            commands += runtime.glibc(toolchain, f"{gathered.name}/tests/{manifest.OLDEST_GLIBC}")
        for command in commands:
            session.run(command)
        session.workspace.get(gathered.name, finished)
        for library in toolchain.row.bundle:
            runtime.use_host_trust_store(folder / runtime.private_name(library))
        for name, path in licence_paths(toolchain.row.licences).items():
            try:
                session.workspace.get(path, folder / name)
            except FileNotFoundError as error:
                raise StepError(f"Toolchain '{toolchain.name}' has no licence {path}.") from error

        _add_documents(plan, runner, entries, folder)
        described = described.model_copy(update={"files": manifest.list_files(folder)})
        described.write(folder / manifest.MANIFEST)

        packed = output / plan.target.archive_name
        tarball.pack(folder, plan.target.folder_name, packed)
        tarball.pack(finished / "tests", plan.target.folder_name, tarball.tests_beside(packed))
        if plan.runtime and described.companion:
            companion = tarball.companion_beside(packed, described.companion.prefix)
            os.link(_packed_runtime(runner, plan.runtime, companion.name), companion)
    changes.record(output, inputs(plan))


def _packed_runtime(runner: Runner, step: Step, name: str) -> Path:
    """Cached apart: it is large, and no patch changes it. Its folder is named as upstream's."""
    libraries, top = runner.output(step) / "files", name.removesuffix(tarball.SUFFIX)
    packing = files.digest([step.key, name, files.code_digest(Path(tarball.__file__))])
    entry = runner.cache.obtain(
        "companion", packing, lambda output, _: tarball.pack(libraries, top, output / name)
    )
    return entry / name


def _gather(plan: Plan, entries: dict[str, Path], into: Path) -> None:
    tests = test_programs(plan.target)
    (into / "tests").mkdir(parents=True)
    for path in (entries[plan.core.name] / "bin").iterdir():
        files.copy(path, into / ("tests" if path.name in tests else "archive") / path.name)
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
