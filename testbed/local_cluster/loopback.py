"""Hands out loopback ports and addresses that no other local cluster on this machine has."""

import contextlib
import random
import socket

# Below the range from which Linux numbers outgoing connections, so none takes a port before its server starts.
PORTS = range(12000, 32000)
ATTEMPTS = 1000

_random = random.SystemRandom()  # Tests may seed the shared generator.


def reserve_port():
    """Return a port, and the reservation to close when it is no longer needed."""
    for _ in range(ATTEMPTS):
        port = _random.choice(PORTS)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("", port))  # Fails if any address has the port. Nothing listens here.
            return port, _reserve(port)
    raise RuntimeError("found no free port")


def reserve_address():
    """Return a 127.x.y.z address, and the reservation to close when it is no longer needed."""
    for _ in range(ATTEMPTS):
        address = "127." + ".".join(str(_random.randint(1, 254)) for _ in range(3))
        with contextlib.suppress(OSError):
            return address, _reserve(address)
    raise RuntimeError("found no free loopback address")


def _reserve(name):
    # An abstract socket is a machine-wide lock that needs no file and ends with its process.
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0dflash-local-cluster/{name}")
    except OSError:
        lock.close()
        raise
    return lock
