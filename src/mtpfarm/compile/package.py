"""The last step: from the other steps' outputs to the archive and its test bundle."""

from pathlib import Path

from mtpfarm import files, locations
from mtpfarm.archive import manifest, tarball
from mtpfarm.archive.manifest import CppTest, Limits, Manifest, ToolchainUsed
from mtpfarm.compile import licences, runtime
from mtpfarm.compile.plan import WEB_UI_LICENCES, Plan
from mtpfarm.compile.runner import Runner, found_versions
from mtpfarm.errors import StepError
from mtpfarm.source import series

NAME = "package"
_PACKAGE_LICENCES = "toolchain/share/package-licences"
_CODE = [locations.PACKAGE / "compile", locations.PACKAGE / "archive"]


def key(plan: Plan) -> str:
    toolchain = plan.toolchains[plan.core.environment.name].row
    return files.digest(
        {
            "steps": [step.key for step in plan.steps],
            "plugins": [glob for _, glob in plan.plugins],
            "bundle": [toolchain.bundle, toolchain.licences],
            "manifest": _describe(plan, found={}).model_dump(mode="json"),
            "code": files.code_digest(*_CODE),
        }
    )


def archive(plan: Plan, runner: Runner) -> Path:
    """The archive in the cache. Its test bundle is beside it."""
    entries = {step.name: runner.output(step) for step in plan.steps}
    entry = runner.cache.obtain(
        NAME, key(plan), lambda output, scratch: _make(plan, runner, entries, output, scratch)
    )
    return entry / plan.target.archive_name


def _make(
    plan: Plan, runner: Runner, entries: dict[str, Path], output: Path, scratch: Path
) -> None:
    toolchain = plan.toolchains[plan.core.environment.name]
    gathered, finished = scratch / "gathered", scratch / "finished"
    folder = finished / "archive"
    with runner.session(NAME, key(plan), toolchain.environment, scratch) as session:
        _gather(plan, entries, gathered)
        binaries = [
            path.relative_to(scratch).as_posix()
            for path in sorted(gathered.glob("*/*"))
            if files.is_elf(path)
        ]
        session.workspace.put(gathered, gathered.name)
        for command in runtime.bundling(toolchain, f"{gathered.name}/{folder.name}", binaries):
            session.run(command)
        session.workspace.get(gathered.name, finished)
        for library in toolchain.row.bundle:
            runtime.use_host_trust_store(folder / runtime.private_name(library))
        for name, path in toolchain.row.licences.items():
            try:
                session.workspace.get(f"{_PACKAGE_LICENCES}/{path}", folder / "licenses" / name)
            except FileNotFoundError as error:
                raise StepError(f"Toolchain '{toolchain.name}' has no licence {path}.") from error

        _add_documents(plan, runner, entries, folder)
        found: dict[str, dict[str, str]] = {}
        for step in plan.steps:
            found.setdefault(step.environment.name, {}).update(found_versions(entries[step.name]))
        described = _describe(plan, found).model_copy(update={"files": manifest.list_files(folder)})
        described.write(folder / manifest.MANIFEST)

        packed = output / plan.target.archive_name
        tarball.pack(folder, plan.target.folder_name, packed)
        tarball.pack(finished / "tests", plan.target.folder_name, tarball.tests_beside(packed))


def _gather(plan: Plan, entries: dict[str, Path], into: Path) -> None:
    tests = {test.program for test in plan.target.pin.tests}
    (into / "tests").mkdir(parents=True)
    for path in (entries[plan.core.name] / "bin").iterdir():
        files.copy(path, into / ("tests" if path.name in tests else "archive") / path.name)
    for step, glob in plan.plugins:
        libraries = list((entries[step.name] / "bin").glob(glob))
        if not libraries:
            raise StepError(f"Step {step.name} made no file that matches '{glob}'.")
        for path in libraries:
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


def _describe(plan: Plan, found: dict[str, dict[str, str]]) -> Manifest:
    target, pin = plan.target, plan.target.pin
    return Manifest(
        tag=target.tag,
        pin=target.pin_name,
        commit=pin.commit,
        version=pin.version,
        revision=pin.revision,
        build_number=pin.build_number,
        variant=target.variant_name,
        platform=target.platform_name,
        stock=target.stock,
        narrowed=target.narrowed,
        patches={patch.name: patch.sha256 for patch in plan.patches},
        toolchains={
            name: ToolchainUsed(
                packages={p.name: f"{p.version} {p.build}" for p in toolchain.packages},
                found=found.get(name, {}),
            )
            for name, toolchain in plan.toolchains.items()
        },
        flags=dict(plan.flags),
        web_ui=plan.web_ui is not None,
        limits=Limits(**target.variant.limits.model_dump()),
        tests=tuple(CppTest(**test.model_dump(mode="json")) for test in pin.tests),
        known_limits=pin.known_limits,
        files={},
    )
