import os

import pytest

from testbed.standins.repos import write_drafter
from tests.unit.models.remote import isolate


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path / "home")


@pytest.fixture
def drafter(tmp_path):
    return write_drafter(tmp_path / "drafter")


@pytest.fixture
def large(drafter):
    """The drafter, with a file that takes several requests."""
    (drafter / "large.dat").write_bytes(os.urandom(21 * 2**20))
    return drafter


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"
