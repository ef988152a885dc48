"""A real Prometheus shows monitors, by the operator's figures alone and with the manual's PodMonitor."""

import re

import pytest
import yaml

from testbed.harness import prometheus
from testbed.harness.bench import stand_in_platform, stand_in_server
from testbed.harness.dashboards import filled_in, queries
from testbed.harness.platform import ROOT
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually

pytestmark = pytest.mark.lengthy

VALUES = {
    "monitoring": {"podMonitors": {"interval": "1s"}, "alerts": {"rules": {"DFlashLowAcceptance": {"for": "1s"}}}}
}
FROM_THE_OPERATOR = {"Phase", "Serving", "Problems", "Acceptance length", "Acceptance rate", "Replicas"}
FROM_THE_ENGINE = {"Acceptance by position", "Length by pod", "Tokens a second", "Time to first token", "Queue"}


def pod_monitor_of_the_manual():
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/monitoring.md").read_text(), re.DOTALL)
    manifest = yaml.safe_load(text)
    manifest["spec"]["podMetricsEndpoints"][0] |= {"port": "api", "interval": "1s"}
    return yaml.safe_dump(manifest)


def test_monitors_have_their_panels_and_their_alert(tmp_path):
    with stand_in_platform(tmp_path / "models", values=VALUES) as new_bench, new_bench() as bench:
        prometheus.define_kinds(bench.cluster)
        bench.operator.install()
        bench.add_node("gpu-1")
        scraped, plain = bench.workload("my-vllm"), bench.workload("plain")
        for workload in (scraped, plain):
            workload.apply(*stand_in_server(tmp_path / workload.name))
            bench.monitor(workload.name).apply({"selector": workload.selector, "port": "api"})
        scraped.kubectl("apply", "-f", "-", input=pod_monitor_of_the_manual())
        server = prometheus.Prometheus(bench.cluster, "1s")

        def panel(title, name=".+", board="deployment", reference="A"):
            windows = {"__rate_interval": "5s", "__range": "5m"}
            query = filled_in(queries(board)[title, reference], namespace=bench.namespace, resource=name, **windows)
            return server.now(query)

        def with_data(name):
            return {title for title in FROM_THE_OPERATOR | FROM_THE_ENGINE if panel(title, name)}

        with steady_load(scraped, "Request {}".format, 1), steady_load(plain, "Something unfamiliar", 1):
            alert = eventually(lambda: server.firing()["DFlashLowAcceptance", "dfm/plain"])
            eventually(lambda: with_data("dfm/my-vllm") == FROM_THE_OPERATOR | FROM_THE_ENGINE)
            assert with_data("dfm/plain") == FROM_THE_OPERATOR
            [(labels, length)] = panel("Acceptance length", "dfm/my-vllm")
            assert labels["revision"] == bench.monitor("my-vllm").status["template"]
            assert length == pytest.approx(4.16, rel=0.1)
            rows = panel("Resources, the closest to their minimum length first", board="fleet")
            assert [labels["name"] for labels, _ in sorted(rows, key=lambda row: row[1])] == [
                "dfm/plain",
                "dfm/my-vllm",
            ]

        assert list(server.firing()) == [("DFlashLowAcceptance", "dfm/plain")]
        assert alert["annotations"]["description"] == (
            f"{bench.namespace}/dfm/plain drafts badly (LowAcceptanceLength) and is still in service."
            f" Run: kubectl dflash status -n {bench.namespace} dfm/plain"
        )
