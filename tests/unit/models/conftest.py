import pytest

from testbed.standins.repos import write_drafter, write_target
from tests.unit.models.support import hub_in_use


@pytest.fixture
def hub(monkeypatch):
    with hub_in_use(monkeypatch) as hub:
        yield hub


@pytest.fixture
def target(tmp_path):
    return write_target(tmp_path / "target")


@pytest.fixture
def drafter(tmp_path):
    return write_drafter(tmp_path / "drafter")
