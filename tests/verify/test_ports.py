import socket
import subprocess
import sys

import pytest

from mtpfarm.errors import ServerStartError
from mtpfarm.verify.under_test import ports

RESERVE = """
import sys
from mtpfarm.verify.under_test import ports
ports.PORTS = [int(sys.argv[1])]
with ports.reserved_port():
    pass
"""


def test_another_process_gets_a_port_only_once_it_is_released():
    def reserve_elsewhere(port):
        argv = [sys.executable, "-c", RESERVE, str(port)]
        return subprocess.run(argv, input="", capture_output=True, text=True)

    with ports.reserved_port() as port:
        assert f"no port from {port} to {port} is free" in reserve_elsewhere(port).stderr
        socket.create_server(("127.0.0.1", port)).close()  # as the server will
    assert reserve_elsewhere(port).returncode == 0


def test_the_port_of_another_program_is_passed_over(monkeypatch):
    with ports.reserved_port() as free, socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        monkeypatch.setattr(ports, "PORTS", [taken, free])
        with pytest.raises(ServerStartError, match="no port"), ports.reserved_port():
            pass
