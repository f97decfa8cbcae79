"""Run steps on this machine, with the toolchain in a private prefix."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mtpfarm import files, machine, processes
from mtpfarm.errors import StorageError, ToolchainError
from mtpfarm.events import Halt, Reporter
from mtpfarm.executors import base
from mtpfarm.executors.base import Capacity, Command, Environment, OnLine

# What Windows itself needs, what a developer prompt sets, and where the toolchains' parts are.
_WINDOWS_VARIABLES = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
    *("INCLUDE", "LIB", "LIBPATH", "VSINSTALLDIR", "VCINSTALLDIR", "VSCMD_VER"),
    *("CUDA_PATH", "OPENSSL_ROOT_DIR"),
)
_WINDOWS_FOLDERS = ("TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA")


class NativeExecutor:
    def __init__(self, cache: Path, reporter: Reporter) -> None:
        self._cache = cache
        self._reporter = reporter

    def prefix(self, environment: Environment) -> Path:
        return self._cache / "toolchains" / f"{environment.name}-{environment.digest[:16]}"

    def capacity(self) -> Capacity:
        return Capacity(machine.cores(), machine.memory())

    def obstacle(self, environment: Environment) -> str | None:
        if environment.kind == "image":
            return f"toolchain '{environment.name}' is an image, and needs a Docker Engine"
        programs = json.loads(environment.packages) if environment.kind == "host" else []
        if missing := [program for program in programs if not shutil.which(program)]:
            return f"toolchain '{environment.name}' needs on the PATH: {', '.join(missing)}"
        if unset := [name for name in environment.variables if not os.environ.get(name)]:
            return f"toolchain '{environment.name}' needs the variables: {', '.join(unset)}"
        return None

    def prepare(self, environment: Environment) -> None:
        if environment.kind == "host":
            return
        # A conda prefix cannot be renamed into place, so a marker says that it is whole.
        prefix = self.prefix(environment)
        marker, listing = prefix / "installed", prefix / "packages.json"
        title = f"toolchain {environment.name}"
        with files.locked(prefix, title, self._reporter):
            if marker.exists():
                os.utime(prefix)  # `clean` goes by the time of last use
                return
            shutil.rmtree(prefix, ignore_errors=True)
            files.write(listing, environment.packages.encode())
            output: list[str] = []
            argv: processes.Argv = [
                sys.executable,
                "-P",
                base.INSTALLER,
                listing,
                prefix,
                self._cache / "conda",
            ]
            with self._reporter.step(title):
                if processes.stream(argv, output.append):
                    shutil.rmtree(prefix, ignore_errors=True)
                    raise _install_error(title, prefix, output)
            marker.touch()

    @contextmanager
    def workspace(self, environment: Environment, scratch: Path) -> Iterator["_Folder"]:
        with files.scratch(scratch / "workspace") as root:
            (root / "home").mkdir()
            folders = (str(root), str(self._cache / "ccache"))
            if environment.kind == "host":
                yield _Folder(root, base.command_variables(*folders) | _of_the_host(root))
            else:
                (root / "toolchain").symlink_to(self.prefix(environment))
                yield _Folder(root, base.command_variables(*folders))


def _of_the_host(root: Path) -> dict[str, str]:
    variables = base.host_variables("PATH")
    if sys.platform == "win32":
        variables |= base.host_variables(*_WINDOWS_VARIABLES)
        variables |= dict.fromkeys(_WINDOWS_FOLDERS, str(root / "home"))
    return variables


def _install_error(title: str, prefix: Path, output: list[str]) -> Exception:
    if any("No space left on device" in line for line in output):
        return StorageError(f"The disk that holds {prefix.parent} is full. Free some space.")
    last_frame = max((i for i, line in enumerate(output) if line.startswith("  File ")), default=-1)
    cause = [line for line in output[last_frame + 1 :] if not line.startswith("    ")]
    return ToolchainError(f"Cannot install {title} from conda-forge: {' '.join(cause)}")


class _Folder:
    def __init__(self, root: Path, variables: dict[str, str]) -> None:
        self._root = root
        self._variables = variables

    def put(self, source: Path, destination: str) -> None:
        files.copy(source, self._root / destination)

    def run(self, command: Command, on_line: OnLine, halt: Halt | None = None) -> int:
        env = {**self._variables, **command.env}
        if command.network:
            ca_bundle = base.host_ca_bundle()
            env |= base.network_variables(str(ca_bundle) if ca_bundle else None)
        program, *arguments = command.argv
        if sys.platform == "win32":  # by itself it finds no script, such as npm.cmd
            program = shutil.which(program) or program
        try:
            folder = self._root / command.cwd
            return processes.stream([program, *arguments], on_line, cwd=folder, env=env, halt=halt)
        except FileNotFoundError as error:
            on_line(f"error: {error.filename}: not found")
            return 127

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._root).free

    def get(self, source: str, destination: Path) -> None:
        files.copy(self._root / os.path.expandvars(source), destination)
