"""gpu.products. The simulation's nodes all have the A6000."""

import pytest

from dflash_operator.api.names import GPU_PRODUCT_LABEL, GPU_RESOURCE
from dflash_operator.api.site import Site
from dflash_operator.rollout.model.capacity import Node
from testbed.simulation import serving, spec

A6000, L40S, H200 = "NVIDIA-RTX-A6000", "NVIDIA-L40S", "NVIDIA-H200"


def revision_on(pod=None, **gpu):
    (revision,) = serving(spec(replicas=0, gpu=gpu, podTemplate=pod and {"spec": pod})).world().revisions
    return revision


def node(product, **labels):
    return Node("n", {GPU_PRODUCT_LABEL: product, **labels}, {GPU_RESOURCE: 2, "cpu": 32, "memory": 2**38})


def test_the_order_of_the_list_and_a_list_of_one_make_no_new_revision():
    assert revision_on(products=[L40S, A6000]).id == revision_on(products=[A6000, L40S, L40S]).id
    assert revision_on(products=[A6000]).id == revision_on(product=A6000).id != revision_on(products=[A6000, L40S]).id


def test_a_node_needs_one_of_the_products_whichever_of_the_user_s_terms_it_matches():
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in "ab"]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    demand = revision_on({"affinity": affinity}, products=[A6000, L40S]).demand
    suited = {(each, zone) for each in (A6000, L40S, H200) for zone in "abc" if node(each, zone=zone).suits(demand)}
    assert suited == {(A6000, "a"), (A6000, "b"), (L40S, "a"), (L40S, "b")}
    assert f"in ({L40S}, {A6000}) and" in str(demand)
    assert "the podTemplate's node affinity" in str(demand)


@pytest.mark.parametrize("affinity", ["any", {"nodeAffinity": []}])
def test_a_malformed_affinity_is_left_for_the_api_server_to_refuse(affinity):
    assert revision_on({"affinity": affinity}, products=[A6000, L40S]).pod_template["spec"]["affinity"] == affinity


def test_on_the_cpu_no_product_is_required():
    assert not revision_on(products=[H200, L40S], count=0).demand.affinity_terms


def test_with_no_such_node_the_message_names_the_list():
    message = serving(spec(gpu={"products": [H200, L40S]})).message
    assert f"the label {GPU_PRODUCT_LABEL} in ({H200}, {L40S})" in message
    assert "change gpu.products," in message
    assert "podTemplate" not in message


def test_each_pool_has_its_own_compile_cache():
    pools = ({"product": A6000}, {"product": ""}, {"products": [A6000, L40S]}, {"products": [A6000, H200]})
    assert len({revision_on(**gpu).record.compile_cache_key for gpu in pools}) == len(pools)


def test_a_baseline_outlasts_the_site_s_default_product_and_a_new_parser():
    pool = {"products": [A6000, L40S]}
    sim = serving(spec(gpu=pool), gpus={"a": 4})
    sim.site = Site(jobImage="jobs", gpuProduct=H200)
    sim.apply(spec("better", gpu=pool, engine={"reasoningParser": "qwen3", "toolCallParser": "hermes"}))
    assert (sim.serving, sim.baselines) == (["better"], 1)
