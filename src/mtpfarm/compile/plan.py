"""From a target and its patched tree to the steps that build it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtpfarm.compile import locks
from mtpfarm.compile.step import Sources, Step
from mtpfarm.executors.base import Command, Environment
from mtpfarm.matrix.model import Platform, TestProgram, Toolchain
from mtpfarm.matrix.project import Project, Target
from mtpfarm.source.series import Patch
from mtpfarm.source.store import SourceStore

# All of the tree that can reach a backend. The fix touches none of it.
PLUGIN_INPUTS = ("ggml", "cmake", "CMakeLists.txt")
WEB_UI_LICENCES = "licences.txt"

_TRIPLETS: dict[Platform, str] = {
    "linux-x64": "x86_64-conda-linux-gnu",
    "linux-arm64": "aarch64-conda-linux-gnu",
}
_EVERY_CMAKE_STEP = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_INSTALL_RPATH": "$ORIGIN",
    "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
    "GGML_BACKEND_DL": "ON",
    "GGML_NATIVE": "OFF",
    "GIT_EXE": "OFF",  # or ggml asks git for its commit
    "LLAMA_BUILD_TESTS": "OFF",
}


@dataclass(frozen=True)
class LockedToolchain:
    name: str
    row: Toolchain
    platform: Platform
    packages: tuple[locks.LockedPackage, ...]

    @classmethod
    def of(cls, project: Project, name: str, platform: Platform) -> "LockedToolchain":
        packages = locks.locked_packages(project, name, platform)
        return cls(name, project.matrix.toolchains[name], platform, packages)

    @property
    def environment(self) -> Environment:
        return locks.environment(self.name, self.platform, self.packages)

    def command(self, *argv: str) -> Command:
        return Command(tuple(word.replace("{triplet}", _TRIPLETS[self.platform]) for word in argv))

    @property
    def probes(self) -> tuple[Command, ...]:
        return tuple(self.command(*argv) for argv in self.row.probes)


@dataclass(frozen=True, kw_only=True)
class Plan:
    target: Target
    tree: str
    patches: Sequence[Patch]
    toolchains: Mapping[str, LockedToolchain]
    flags: Mapping[str, dict[str, str]]
    web_ui: Step | None
    core: Step
    plugins: Sequence[tuple[Step, str]]
    """Each with the glob of its libraries."""

    @property
    def steps(self) -> list[Step]:
        first = [self.web_ui] if self.web_ui else []
        return [*first, self.core, *(step for step, _ in self.plugins)]


def toolchains_of(project: Project, target: Target) -> dict[str, LockedToolchain]:
    matrix = project.matrix
    names = [matrix.core.toolchain, *(matrix.plugins[p].toolchain for p in target.variant.plugins)]
    if not target.minimal:
        names.append(matrix.web_ui.toolchain)
    return {name: LockedToolchain.of(project, name, target.platform) for name in names}


def make_plan(
    project: Project, target: Target, store: SourceStore, tree: str, patches: Sequence[Patch]
) -> Plan:
    matrix, pin = project.matrix, target.pin
    toolchains = toolchains_of(project, target)

    web_ui = None
    if not target.minimal:
        folder = pin.web_ui.sources
        sources = Sources(tree, folder, store.content_id(tree, [folder]))
        web_ui = _web_ui(target, toolchains[matrix.web_ui.toolchain], sources)

    flags = {"core": _EVERY_CMAKE_STEP | matrix.core.cmake | _core_flags(target)}
    # A test whose source is missing is left for the gate to report.
    tests = [test for test in pin.tests if store.has_file(tree, f"tests/{test.program}.cpp")]
    core = _cmake_step(
        "core",
        toolchains[matrix.core.toolchain],
        Sources(tree, "", store.content_id(tree)),
        flags["core"],
        [_ninja("llama-server" if target.minimal else "all"), *_build_tests(tests)],
        needs={f"src/{pin.web_ui.app}/dist": (web_ui, "dist")} if web_ui else {},
    )

    plugins = []
    sources = Sources(tree, "", store.content_id(tree, PLUGIN_INPUTS))
    for name in target.variant.plugins:
        plugin, title = matrix.plugins[name], f"plugin-{name}"
        flags[title] = _EVERY_CMAKE_STEP | plugin.cmake | _plugin_flags()
        goal = plugin.minimal_target.get(target.platform) if target.minimal else None
        build = [_ninja(goal or plugin.target)]
        step = _cmake_step(title, toolchains[plugin.toolchain], sources, flags[title], build, {})
        plugins.append((step, plugin.files))

    return Plan(
        target=target,
        tree=tree,
        patches=patches,
        toolchains=toolchains,
        flags=flags,
        web_ui=web_ui,
        core=core,
        plugins=plugins,
    )


def _core_flags(target: Target) -> dict[str, str]:
    return {
        "LLAMA_BUILD_COMMIT": target.stamp,
        "LLAMA_BUILD_NUMBER": str(target.pin.build_number),
        # CMake embeds the web UI that it finds, and neither builds nor downloads one.
        "LLAMA_BUILD_UI": "OFF",
        "LLAMA_USE_PREBUILT_UI": "OFF",
    }


def _plugin_flags() -> dict[str, str]:
    return {
        "LLAMA_BUILD_COMMIT": "plugin",
        "LLAMA_BUILD_NUMBER": "0",
        "LLAMA_BUILD_COMMON": "OFF",
        "LLAMA_BUILD_APP": "OFF",
    }


def _ninja(*targets: str) -> Command:
    return Command(("ninja", "-C", "build", *targets))


def _build_tests(tests: Sequence[TestProgram]) -> list[Command]:
    if not tests:
        return []
    programs = dict.fromkeys(test.program for test in tests)
    return [Command(("cmake", "-DLLAMA_BUILD_TESTS=ON", "build")), _ninja(*programs)]


def _helper(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _cmake_step(
    name: str,
    toolchain: LockedToolchain,
    sources: Sources,
    flags: Mapping[str, str],
    build: Sequence[Command],
    needs: Mapping[str, tuple[Step, str]],
) -> Step:
    configure = (
        *("cmake", "-G", "Ninja", "-S", "src", "-B", "build", "--toolchain", "../toolchain.cmake"),
        *(f"-D{flag}={value}" for flag, value in sorted(flags.items())),
    )
    return Step(
        name=name,
        environment=toolchain.environment,
        sources=sources,
        probes=toolchain.probes,
        texts={"toolchain.cmake": _helper("conda-gcc.cmake")},
        needs=needs,
        commands=(Command(configure), *build),
        outputs={"bin": "build/bin"},
    )


def _web_ui(target: Target, toolchain: LockedToolchain, sources: Sources) -> Step:
    app = f"src/{target.pin.web_ui.app}"
    # npm checks each download against the hashes in upstream's lock file.
    download = ("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    build_number = {"LLAMA_BUILD_NUMBER": f"b{target.pin.build_number}"}
    return Step(
        name="web-ui",
        environment=toolchain.environment,
        sources=sources,
        probes=toolchain.probes,
        texts={f"{app}/npm-licences.mjs": _helper("npm-licences.mjs")},
        commands=(
            Command(download, cwd=app, network=True),
            Command(("npm", "run", "build"), cwd=app, env=build_number),
            Command(("node", "npm-licences.mjs", WEB_UI_LICENCES), cwd=app),
        ),
        outputs={"dist": f"{app}/dist", WEB_UI_LICENCES: f"{app}/{WEB_UI_LICENCES}"},
    )
