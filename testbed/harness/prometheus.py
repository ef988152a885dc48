"""A real Prometheus. The Prometheus operator does not run here, so this turns its objects into configuration."""

import json
import re
import urllib.error
import urllib.parse
import urllib.request

from testbed.local_cluster.binaries import install_from_conda_forge
from testbed.local_cluster.polling import eventually

VERSION = "2.34.0"
GROUP = "monitoring.coreos.com"
KINDS = {"PodMonitor": "podmonitors", "PrometheusRule": "prometheusrules"}

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def install_prometheus():
    return install_from_conda_forge(f"prometheus-{VERSION}", [f"prometheus=={VERSION}"], lambda: None) / "prometheus"


def define_kinds(cluster):
    """Install the Prometheus operator's CRDs, without their schemas."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind, plural in KINDS.items():
        spec = {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec}
        cluster.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")


class Prometheus:
    """Follows the PodMonitors and PrometheusRules that the cluster has now. It ends with the cluster."""

    def __init__(self, cluster, interval):
        monitors, rules = (cluster.api.get(f"/apis/{GROUP}/v1/{plural}")["items"] for plural in KINDS.values())
        folder = cluster.folder / "prometheus"
        folder.mkdir()
        config = {
            "global": {"evaluation_interval": interval},
            "rule_files": ["rules.json"],
            "scrape_configs": [scrape_config(monitor, cluster.kubeconfig) for monitor in monitors],
        }
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "rules.json").write_text(json.dumps({"groups": [g for r in rules for g in r["spec"]["groups"]]}))
        self._address, log = f"127.0.0.1:{cluster.free_port()}", folder / "log"
        files = [f"--config.file={folder}/config.json", f"--storage.tsdb.path={folder}/data"]
        process = cluster.spawn([install_prometheus(), *files, f"--web.listen-address={self._address}"], log)
        eventually(lambda: process.poll() is not None or "ready to receive web requests" in log.read_text())
        assert process.poll() is None, log.read_text()

    def ask(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with _DIRECT.open(url, timeout=60) as reply:
                return json.load(reply)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def now(self, query, **parameters):
        """Return (labels, value) for each series."""
        found = self.ask("query", query=query, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def between(self, start, end, query, step=0.5):
        """Return (labels, values) for each series."""
        found = self.ask("query_range", query=query, start=start, end=end, step=step)["result"]
        return [(series["metric"], [float(value) for _, value in series["values"]]) for series in found]

    def firing(self):
        """Return the firing alerts by (alert, resource's name)."""
        alerts = (alert for alert in self.ask("alerts")["alerts"] if alert["state"] == "firing")
        return {(alert["labels"]["alertname"], alert["labels"].get("name")): alert for alert in alerts}


def scrape_config(monitor, kubeconfig):
    """What the Prometheus operator makes of a PodMonitor, for the fields that the chart uses."""
    namespace, name, spec = monitor["metadata"]["namespace"], monitor["metadata"]["name"], monitor["spec"]
    [endpoint] = spec["podMetricsEndpoints"]
    assert spec.keys() <= {"selector", "namespaceSelector", "podMetricsEndpoints"}
    assert endpoint.keys() <= {"port", "interval", "honorLabels", "relabelings"}

    chosen = spec.get("namespaceSelector", {})
    namespaces = [] if chosen.get("any") else chosen.get("matchNames", [namespace])
    required = {f"pod_label_{re.sub(r'[^a-zA-Z0-9]', '_', k)}": v for k, v in spec["selector"]["matchLabels"].items()}
    required |= {"pod_container_port_name": endpoint["port"], "pod_phase": "Pending|Running|Unknown"}
    copied = {"namespace": "namespace", "pod": "pod_name", "container": "pod_container_name"}
    relabelings = [
        *({"action": "keep", "source_labels": [f"__meta_kubernetes_{k}"], "regex": v} for k, v in required.items()),
        *({"target_label": label, "source_labels": [f"__meta_kubernetes_{k}"]} for label, k in copied.items()),
        {"target_label": "job", "replacement": f"{namespace}/{name}"},
        {"target_label": "endpoint", "replacement": endpoint["port"]},
        *({_snake_case(key): value for key, value in rule.items()} for rule in endpoint.get("relabelings", ())),
    ]
    discovery = {"role": "pod", "kubeconfig_file": str(kubeconfig), "namespaces": {"names": namespaces}}
    return {
        "job_name": f"podMonitor/{namespace}/{name}/0",
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint.get("honorLabels", False),
        "kubernetes_sd_configs": [discovery],
        "relabel_configs": relabelings,
    }


def _snake_case(name):
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
