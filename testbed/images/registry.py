"""A real image registry on loopback, over plain HTTP."""

import contextlib

from testbed.sources.registry import Registry


@contextlib.contextmanager
def registry():
    """Yield its host:port."""
    with Registry() as server:
        yield server.address
