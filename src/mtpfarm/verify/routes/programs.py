"""What the programs do as they start and as they end."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from mtpfarm import files, processes
from mtpfarm.formats.report import Fault
from mtpfarm.systems.launch import Launch
from mtpfarm.systems.linux import Linux
from mtpfarm.verify.canary import models
from mtpfarm.verify.canary.vocabulary import alphabet
from mtpfarm.verify.routes.route import (
    SERVER_ARGUMENTS,
    Outcome,
    Route,
    Subject,
    require,
)
from mtpfarm.verify.under_test import server
from mtpfarm.verify.under_test.unpacked import executable

GROUP = "programs"
_MORE_THAN_A_PIPE_HOLDS = 2**21
_IDLE_SECONDS = 0.5
_RUNS = 8
_STOP_SECONDS = 5
_SOCKET = "server.sock"
_AS_PROCESS_1 = ("unshare", "--map-root-user", "--pid", "--fork")
_REPLY_TOKENS = 390  # the queue holds 512 messages


def rpc_plugin(subject: Subject) -> Path | None:
    return min(subject.program.parent.glob("*ggml-rpc.*"), default=None)


def completion_program(subject: Subject) -> Path:
    return executable(subject.program.parent, "llama-completion")


def can_start_process_1() -> bool:
    probe = [*_AS_PROCESS_1, "true"]
    return bool(shutil.which(probe[0])) and not processes.capture(probe).returncode


def is_started_directly(subject: Subject) -> bool:
    is_native = files.magic(subject.program.resolve()).startswith(Linux.magic)
    return is_native and not subject.launch.through


def _plugin_in_the_current_folder(subject: Subject) -> Outcome:
    """A copy of a real plugin, under the name of one that no archive has."""
    plugin = rpc_plugin(subject)
    assert plugin is not None
    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as name:
        folder = Path(name)
        stray = Path(shutil.copy(plugin, folder / plugin.name.replace("rpc", "musa")))

        def is_loaded(**variables: str) -> bool:
            launch = subject.launch.plus(Launch(variables=server.NO_GPU | variables))
            argv: processes.Argv = [*server.command(subject.program), "--verbose", "--list-devices"]
            try:
                patience = server.START_SECONDS * launch.slowness
                result = server.run(argv, launch, home=folder, timeout=patience)
            except subprocess.TimeoutExpired:
                return False
            return stray.name in result.stdout + result.stderr

        problems = ["it loads a plugin from the current folder"] if is_loaded() else []
        if not is_loaded(GGML_BACKEND_PATH=str(stray)):
            problems.append("it does not load the plugin that GGML_BACKEND_PATH names")
    return Outcome(
        findings=[(Fault.OTHER, problem) for problem in problems],
        success="it loads a plugin from GGML_BACKEND_PATH, and none from the current folder",
    )


def _output_into_a_full_pipe(subject: Subject) -> Outcome:
    """It runs often, since a loss of text is a race wherever we cannot order the threads."""
    whole = alphabet(26 + _REPLY_TOKENS)
    outputs = (_text_with_stderr_full(subject) for _ in range(_RUNS))
    if (output := next((each for each in outputs if each != whole), None)) is None:
        return Outcome(findings=[], success="it writes all of its text, though its reader is late")
    problem = f"it wrote {output[:30]!r}, {len(output)} letters of {len(whole)}"
    return Outcome(findings=[(Fault.TEXT, problem)])


def _text_with_stderr_full(subject: Subject) -> str:
    """The log's thread writes the text too, so all of that waits in its queue."""
    launch, prompt = subject.launch, alphabet(26)
    argv: processes.Argv = [
        *launch.through,
        completion_program(subject),
        *subject.canaries.arguments(models.hybrid),
        *SERVER_ARGUMENTS,
        *("-c", "512", "-p", prompt, "-n", str(_REPLY_TOKENS), "--temp", "0", "-no-cnv"),
    ]
    reading, writing = os.pipe()
    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as name, open(reading, "rb") as pipe:  # noqa: PTH123
        threading.Thread(target=_fill, args=[os.dup(writing)], daemon=True).start()
        home, text = Path(name), Path(name, "text")
        env = server.environment(home) | server.NO_GPU | dict(launch.variables)
        with (
            text.open("wb") as file,
            processes.running(argv, output=file, errors=writing, cwd=home, env=env) as process,
        ):
            os.close(writing)
            stop = threading.Timer(server.START_SECONDS * launch.slowness, process.kill)
            stop.start()
            with suppress(psutil.Error, OSError):  # it has ended, or a sandbox forbids this
                _wait_until_idle(psutil.Process(process.pid), _IDLE_SECONDS * launch.slowness)
                if is_started_directly(subject):
                    _put_the_main_thread_first(process.pid)
            pipe.read()
            process.wait()
            stop.cancel()
        return text.read_text(encoding="utf-8", errors="replace").strip()


def _wait_until_idle(process: psutil.Process, seconds: float) -> None:
    used = None
    while used != (used := process.cpu_times()):
        time.sleep(seconds)


def _put_the_main_thread_first(pid: int) -> None:
    """exit() waits for the lock of stderr, and then races the log's thread, which mostly wins.

    On one core, a thread of idle priority runs only while the main one waits.
    """
    if sys.platform == "linux":
        core = {min(os.sched_getaffinity(pid))}
        for thread in psutil.Process(pid).threads():
            os.sched_setaffinity(thread.id, core)
            if thread.id != pid:
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))


def _fill(descriptor: int) -> None:
    with suppress(OSError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(bytes(_MORE_THAN_A_PIPE_HOLDS))


def _stopped_while_it_loads(subject: Subject) -> Outcome:
    """As process 1 of a container, it gets no signal that it has no handler for."""
    with tempfile.TemporaryDirectory(prefix="mtpfarm-") as name:
        home = Path(name)
        processes.capture(["mkfifo", model := home / "model.gguf"])  # it waits for ever to open it
        argv: processes.Argv = [*_AS_PROCESS_1, *server.command(subject.program), "-m", model]
        argv = [*argv, "--host", _SOCKET, *SERVER_ARGUMENTS]
        env = server.environment(home) | server.NO_GPU
        with processes.running(
            argv, output=subprocess.DEVNULL, cwd=home, env=env, politely=False
        ) as process:
            ended = _ends_on_sigterm(process, home / _SOCKET)
    problems = [] if ended else [(Fault.OTHER, "it ignores SIGTERM while it loads its model")]
    return Outcome(findings=problems, success="SIGTERM ends it while it loads its model")


def _ends_on_sigterm(unshare: subprocess.Popen[bytes], socket: Path) -> bool:
    """The server listens before it loads its model."""
    deadline = time.monotonic() + server.START_SECONDS
    while not socket.exists():
        require(unshare.poll() is None and time.monotonic() < deadline, "it never listened")
        time.sleep(0.01)
    for child in psutil.Process(unshare.pid).children():
        child.terminate()
    try:
        return unshare.wait(_STOP_SECONDS) == 128 + signal.SIGTERM
    except subprocess.TimeoutExpired:
        return False


STOPPED = Route(GROUP, "stopped while it loads", _stopped_while_it_loads)
STRAY_PLUGIN = Route(GROUP, "plugin in the current folder", _plugin_in_the_current_folder)
FULL_PIPE = Route(GROUP, "output into a full pipe", _output_into_a_full_pipe)
ROUTES = [STOPPED, STRAY_PLUGIN, FULL_PIPE]
