"""gpu.products with the real scheduler."""

from testbed.harness.bench import spec


def test_pods_spread_over_the_listed_products_and_no_other(bench):
    for name, product in {"a-unlisted": "NVIDIA-H200", "b": "NVIDIA-L40S", "c": "NVIDIA-L4"}.items():
        bench.add_node(name, gpu_product=product)
    qwen = bench.deployment("qwen")
    qwen.apply(
        spec(replicas=2, gpu={"products": ["NVIDIA-L40S", "NVIDIA-L4"]}, storage={"accessMode": "ReadWriteMany"})
    )
    status = qwen.wait_for_outcome("Serving")
    assert {pod["spec"]["nodeName"] for pod in qwen.engine_pods()} == {"b", "c"}
    assert any("2 x NVIDIA-L4 (the smallest" in finding["message"] for finding in status["findings"])
