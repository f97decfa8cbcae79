"""The device checks: the GPU is there, holds the model, and computes what the CPU does."""

import re
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

from mtpfarm import machine, systems
from mtpfarm.backends import BACKENDS
from mtpfarm.backends.base import Backend
from mtpfarm.errors import ServerStartError
from mtpfarm.formats.manifest import DEVICE_TEST, Gpu
from mtpfarm.formats.report import DEVICE_GROUPS, Check, Device, Level, not_run, outcome
from mtpfarm.systems.launch import DIRECT, Launch, describe_exit
from mtpfarm.verify.canary import models
from mtpfarm.verify.routes.route import CANARY_ARGUMENTS, Subject
from mtpfarm.verify.under_test import server
from mtpfarm.verify.under_test.http_client import ReplyError
from mtpfarm.verify.under_test.unpacked import Unpacked, executable

GROUP, ROUTES_GROUP = DEVICE_GROUPS
LISTED, MEMORY = "is listed", "holds the model"

_LISTED = re.compile(r"^ +([A-Za-z]+\d+): (.*) \(\d+ MiB", re.MULTILINE)
_SOFTWARE = re.compile(r"llvmpipe|lavapipe|swiftshader|paravirtual", re.IGNORECASE)
_SOFTWARE_SLOWNESS = 30
_OPERATION_SECONDS = 3600

# The operations of MTP models, each with the cases that a software device finishes in a minute.
OPERATIONS = {
    "MUL_MAT": r"type_a=(f32|f16|q8_0|q4_0|q4_K),type_b=f32,m=16,n=(1|9),k=256,bs=\[1,1\]",
    "MUL_MAT_ID": r"type_a=(f16|q8_0),type_b=f32,n_mats=4,n_used=2,b=0,m=512,n=(1|32),",
    "FLASH_ATTN_EXT": r"hsk=64,hsv=64,nh=4,nr23=\[1,1\],kv=(113|512),nb=(1|3),.*type_K=f16",
    "SSM_CONV": "",
    "GATED_DELTA_NET": r"head_size=(16|32|64),",
    "L2_NORM": "",
}


@dataclass(frozen=True)
class Found:
    handle: str
    """As `--device` takes it."""
    description: str
    variables: dict[str, str]

    @property
    def is_software(self) -> bool:
        return bool(self.variables or _SOFTWARE.search(self.description))

    @property
    def backend(self) -> Backend | None:
        return _backend_of(self.handle)

    @property
    def level(self) -> Level:
        return Level.SOFTWARE if self.is_software else Level.HARDWARE

    def on(self, subject: Subject) -> Subject:
        launch = Launch(
            arguments=("--device", self.handle, "-ngl", "999"),
            variables=self.variables,
            slowness=_SOFTWARE_SLOWNESS if self.is_software else 5,
        )
        return replace(subject, launch=subject.launch.plus(launch))


def _backend_of(handle: str) -> Backend | None:
    prefix = handle.rstrip("0123456789")
    return next((each for each in BACKENDS.values() if each.device_prefix == prefix), None)


def described(listing: str) -> list[str]:
    """The GPUs in what `--list-devices` printed."""
    return [f"{name}: {about}" for name, about in _LISTED.findall(listing) if _backend_of(name)]


def find(unpacked: Unpacked, launch: Launch = DIRECT) -> tuple[Check, Found | None]:
    gpu = unpacked.manifest.gpu if unpacked.manifest else None
    if unpacked.manifest and not gpu:
        return outcome(GROUP, LISTED, ["this archive has no GPU backend"], ""), None
    wanted = [each for each in BACKENDS.values() if gpu is None or each.api == gpu.api]
    of_software = filter(None, (dict(each.software_device_variables) for each in wanted))
    for variables in ({}, *of_software):
        try:
            named = launch.plus(Launch(variables=variables))
            listing = server.ask(unpacked.program, "--list-devices", named)
        except ServerStartError:
            continue
        for handle, description in _LISTED.findall(listing):
            found, detail = Found(handle, description, variables), f"{handle}: {description}"
            if (backend := found.backend) and backend in wanted:
                if found.is_software:
                    found = replace(
                        found, variables={**variables, **backend.software_device_limits}
                    )
                    detail += backend.software_device_note
                return outcome(GROUP, LISTED, [], detail), found
    kind = (wanted[0].device_prefix if wanted else gpu.api) if gpu else "GPU"
    problems = [f"the server lists no {kind} device, and would run on the CPU"]
    if gpu:
        problems += _why_not_loaded(unpacked.folder, gpu)
    return outcome(GROUP, LISTED, problems, ""), None


def _why_not_loaded(folder: Path, gpu: Gpu) -> list[str]:
    """ggml drops a plugin that does not load, and says nothing."""
    plugin = min(folder.glob(gpu.plugin), default=None)
    if plugin is None or (system := systems.of_binary(plugin.resolve())) is None:
        return []
    missing = ", ".join(system.missing_libraries(plugin))
    return [f"{plugin.name} needs {missing}, which this machine lacks"] if missing else []


def holds_the_model(subject: Subject, found: Found) -> tuple[Check, Device]:
    """A line that says that layers were offloaded proves nothing. A buffer on the device does."""
    arguments = [*subject.canaries.arguments(models.hybrid), *CANARY_ARGUMENTS, "-lv", "5"]
    try:
        with found.on(subject).serving(arguments) as running:
            running.complete("abc", 1)
            log = running.log()
    except (ServerStartError, ReplyError) as error:
        log, problems, size = "", [f"the server failed: {error}"], 0.0
    else:
        size = buffer_mib(log, found.handle)
        problems = [] if size else [f"none of the model is in the memory of {found.handle}"]
    check = outcome(GROUP, MEMORY, problems, f"{size} MiB on {found.handle}")
    return check, Device(name=found.description, driver=_driver(found, log))


def buffer_mib(log: str, handle: str) -> float:
    sizes = re.findall(rf"\b{handle}(?:_Mapped)? model buffer size = +([\d.]+) MiB", log)
    return max(map(float, sizes), default=0)


def _driver(found: Found, log: str) -> str:
    named = found.backend and found.backend.driver_name(found.description, log)
    return named or f"the driver of {machine.system()}"


def operation(tests: Path | None, found: Found, name: str, launch: Launch = DIRECT) -> Check:
    if tests is None:
        return not_run(GROUP, name, "there is no test bundle beside the archive")
    cases = OPERATIONS[name] if found.is_software else ""
    argv = [str(executable(tests, DEVICE_TEST)), "test", "-b", found.handle, "-o", name]
    argv += ["-p", cases] if cases else []
    named = launch.plus(Launch(variables=found.variables))
    started = time.monotonic()
    try:
        result = server.run(argv, named, home=tests, timeout=_OPERATION_SECONDS)
    except subprocess.TimeoutExpired:
        return outcome(GROUP, name, [f"it did not end in {_OPERATION_SECONDS} s"], "")
    except OSError as error:
        return outcome(GROUP, name, [f"{DEVICE_TEST} cannot be run: {error.strerror}"], "")
    output = re.sub(r"\x1b\[[\d;]*m", "", result.stderr + result.stdout)
    count = re.search(r"(\d+)/(\d+) tests passed", output)
    passed, total = map(int, count.groups()) if count else (0, 0)
    problems = []
    if passed < total:
        first = re.search(r"(\w+\(.*\)): .*FAIL", output)
        problems = [
            f"{total - passed} of {total} cases fail" + (f", such as {first[1]}" if first else "")
        ]
    elif result.returncode:
        problems = [describe_exit(result.returncode, output)]
    elif not total:
        problems = ["no case ran on the device"]
    chosen = f"those that match '{cases}'" if cases else "all that the device supports"
    check = outcome(GROUP, name, problems, f"{total} cases equal the CPU's result: {chosen}")
    return check.model_copy(update={"seconds": round(time.monotonic() - started, 2)})
