import pytest

from testbed.harness.bench import stand_in_platform
from testbed.local_cluster import unsupported_reason
from testbed.sources.registry import Registry
from testbed.sources.s3 import S3Server


@pytest.fixture(scope="session")
def benches(tmp_path_factory):
    if reason := unsupported_reason():
        pytest.fail(reason)
    with stand_in_platform(tmp_path_factory.mktemp("models")) as new_bench:
        yield new_bench


@pytest.fixture
def bench(benches):
    """A namespace of its own in the running cluster, which has no node for an engine yet."""
    with benches() as bench:
        logged = len(bench.operator.log())
        yield bench
        log = bench.operator.log()[logged:]
        print(log)
    assert "Traceback" not in log


@pytest.fixture
def qwen(bench):
    """A resource that is yet to be applied, on one node whose two GPUs it will take."""
    bench.add_node("gpu-1")
    return bench.deployment("qwen")


@pytest.fixture(scope="session")
def s3():
    with S3Server() as server:
        yield server


@pytest.fixture(scope="session")
def registry():
    with Registry(login=True) as server:
        yield server
