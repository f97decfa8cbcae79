"""Start a `llama-server` on loopback, and always stop it."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import requests

from mtpfarm import backends, files, locations, processes, systems
from mtpfarm.addresses import without_secrets
from mtpfarm.errors import FarmError, ServerStartError
from mtpfarm.systems.launch import DIRECT, Launch, Process, describe_exit
from mtpfarm.verify.under_test.environment import environment as environment
from mtpfarm.verify.under_test.http_client import Client, CrashError, ReplyError, loopback_session
from mtpfarm.verify.under_test.ports import reserved_port
from mtpfarm.verify.under_test.unpacked import SINGLE_PROGRAM

START_SECONDS = systems.here().start_seconds
# The host checks must not depend on the machine's GPU.
NO_GPU = backends.hiding_variables()
_KEPT_CHARACTERS = 2**20


def command(program: Path) -> list[str]:
    """Upstream's single program has the server as one of its commands."""
    path = program.as_posix() if program.root else str(program.absolute())
    return [path, "serve"] if program.stem == SINGLE_PROGRAM else [path]


def run(
    argv: processes.Argv, launch: Launch, *, home: Path, timeout: float
) -> subprocess.CompletedProcess[str]:
    """Run one of llama.cpp's programs to its end."""
    if launch.containers:
        with tempfile.TemporaryFile() as log:
            with launch.containers.running(
                list(map(str, argv)), launch, home, log, None
            ) as process:
                status = process.wait(timeout)
            log.seek(0)
            return subprocess.CompletedProcess(
                argv, status, log.read().decode(errors="replace"), ""
            )
    env = environment(home) | dict(launch.variables)
    result = processes.capture([*launch.through, *argv], timeout=timeout, cwd=home, env=env)
    stdout, stderr = (
        each.decode(errors="replace").replace("\r\n", "\n")
        for each in (result.stdout, result.stderr)
    )
    return subprocess.CompletedProcess(argv, result.returncode, stdout, stderr)


def ask(program: Path, flag: str, launch: Launch = DIRECT) -> str:
    """What the program prints for a flag such as `--version`."""
    patience = START_SECONDS * launch.slowness
    try:
        with tempfile.TemporaryDirectory(prefix="mtpfarm-") as home:
            result = run([*command(program), flag], launch, home=Path(home), timeout=patience)
    except OSError as error:
        raise ServerStartError(f"it cannot be run: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise ServerStartError(f"{flag} gave no answer in {patience:.0f} s") from error
    output = result.stdout + result.stderr
    if result.returncode:
        raise ServerStartError(describe_exit(result.returncode, output))
    return output


def build_string(program: Path, launch: Launch = DIRECT) -> str:
    if found := re.search(r"^version: .*", ask(program, "--version", launch), re.MULTILINE):
        return found[0].strip()
    raise ServerStartError("its --version is not that of a llama-server")


@contextmanager
def serving(
    program: Path,
    arguments: Sequence[str],
    *,
    patience: float = START_SECONDS,
    launch: Launch = DIRECT,
) -> Iterator[Client]:
    patience *= launch.slowness
    with (
        tempfile.TemporaryDirectory(prefix="mtpfarm-") as name,
        loopback_session() as session,
        reserved_port() as port,
    ):
        folder = Path(name)
        log = folder / "server.log"
        host = launch.containers.listens_on if launch.containers else "127.0.0.1"
        argv = [
            *(*command(program), "--host", host, "--port", str(port)),
            *("--slot-save-path", str(folder), *arguments, *launch.arguments),
        ]
        with log.open("wb") as output, ExitStack() as stack:
            try:
                process = stack.enter_context(_started(argv, launch, folder, output, port))
            except OSError as error:
                raise ServerStartError(f"it cannot be run: {error.strerror}") from error
            url = f"http://127.0.0.1:{port}"
            pid = process.pid if isinstance(process, subprocess.Popen) else None
            client = Client(url, folder, log, slowness=launch.slowness, pid=pid)
            deadline = time.monotonic() + patience
            while not _is_healthy(session, client.url):
                if (status := process.poll()) is not None:
                    raise ServerStartError(_ended(status, client))
                if time.monotonic() > deadline:
                    raise ServerStartError(f"it was not ready after {patience:.0f} s")
                time.sleep(0.01)
            try:
                yield client
            except requests.RequestException as error:
                with suppress(subprocess.TimeoutExpired):
                    raise CrashError(_ended(process.wait(2), client)) from error
                raise ReplyError(f"no proper reply: {error}") from error
            except ReplyError as error:
                if (status := process.poll()) is None:
                    raise
                raise CrashError(_ended(status, client)) from error


def _ended(status: int, client: Client) -> str:
    """Keeps the end of its log, in the folder of the steps' logs."""
    log = without_secrets(client.log()[-_KEPT_CHARACTERS:])
    how = describe_exit(status, log)
    try:
        path = locations.cache() / "logs" / f"mtpfarm-server-{files.digest(log)[:12]}.log"
        files.write(path, log.encode())
    except (OSError, FarmError) as error:
        return f"{how} (its log could not be kept: {error})"
    return f"{how} (its log is {path})"


def _started(
    argv: Sequence[str], launch: Launch, folder: Path, output: IO[bytes], port: int
) -> AbstractContextManager[Process]:
    if launch.containers:
        return launch.containers.running(argv, launch, folder, output, port)
    return processes.running(
        [*launch.through, *argv],
        output=output,
        cwd=launch.cwd or folder,
        env=environment(folder, argv) | dict(launch.variables),
        politely=False,  # it holds nothing worth saving, and a clean exit takes a second
    )


def _is_healthy(session: requests.Session, url: str) -> bool:
    try:
        return session.get(f"{url}/health", timeout=2).ok
    except requests.RequestException:
        return False
