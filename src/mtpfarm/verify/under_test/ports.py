"""A loopback port that stays free until a server has taken it."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from mtpfarm.errors import ServerStartError

# Below those that Linux, macOS and Windows hand out by themselves, and Kubernetes' node ports.
PORTS = range(20_000, 30_000)


@contextmanager
def reserved_port() -> Iterator[int]:
    """The UDP port of the same number is held, which keeps every other mtpfarm away from it."""
    for port in random.sample(PORTS, len(PORTS)):
        with socket.socket(type=socket.SOCK_DGRAM) as held:
            try:
                held.bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield port
            return
    raise ServerStartError(f"no port from {PORTS[0]} to {PORTS[-1]} is free on 127.0.0.1")
