"""A new operator with other defaults restarts no engine."""

import pytest

from testbed.harness.bench import uids


@pytest.mark.lengthy
def test_changed_defaults_change_nothing_that_runs_and_a_rollback_renders_nothing_anew(rig):
    operator = rig.start_operator()
    first = rig.story.play("first_deployment")
    (template,) = (each["spec"]["template"] for each in rig.resource.children("replicasets", "apps/v1"))
    state, pods = rig.story.play("surge"), uids(rig.resource.engine_pods())

    operator.stop()
    operator.settings = operator.settings | {
        "engineImages": {"vllm": "vllm/vllm-openai:v9.9.9", "sglang": "lmsysorg/sglang:v9.9.9"},
        "enginePort": rig.cluster.free_port(),
        "gpuProduct": "NVIDIA-H100",
        "gpuCount": 1,
        "tolerations": [{"key": "new", "operator": "Exists"}],
        "drainDelay": "7s",
    }
    operator.proxy.writes.clear()
    operator.start()
    assert rig.story.settle("Serving") == state
    assert (uids(rig.resource.engine_pods()), operator.proxy.writes) == (pods, [])

    assert rig.story.play("rollback_by_the_guard")["serving"] == first["serving"]
    assert [each["spec"]["template"] for each in rig.resource.children("replicasets", "apps/v1")] == [template]
