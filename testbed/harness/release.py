"""The operator as the chart runs it: in the pod of its Deployment, under its ServiceAccount."""

import contextlib
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from testbed.harness import chart
from testbed.local_cluster.polling import eventually
from testbed.standins.repos import changed

NODE = "system"

_TAINT = {"key": "CriticalAddonsOnly", "effect": "NoSchedule"}
_DEPLOYMENT = f"/apis/apps/v1/namespaces/{chart.NAMESPACE}/deployments/{chart.RELEASE}"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Operator:
    """The Helm release. `settings` is the chart's `site`, and `values` the rest. Changes apply at the next start."""

    def __init__(self, cluster, settings, values=None):
        self.cluster, self.settings = cluster, settings
        self._metrics_port = cluster.free_port()
        self._pod_names = []
        usual = {"metrics": {"port": self._metrics_port}, "tolerations": [_TAINT], "verbose": True}
        self.values = changed(usual, values or {})

    def prepare_cluster(self):
        """Give it a namespace that enforces restricted Pod Security, and a node that takes no other pod."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.cluster.api.post("/api/v1/namespaces", {"metadata": {"name": chart.NAMESPACE, "labels": labels}})
        self.cluster.add_node(NODE, gpus=0, taints=[_TAINT])

    def install(self, *options, **helm):
        """Install or upgrade the release, and return its notes."""
        return chart.install(self.cluster, self.chart_values(), *options, **helm)

    def chart_values(self):
        site = dict(self.settings)
        repository, _, tag = site.pop("jobImage").rpartition(":")
        priority_class = site.pop("priorityClassName", None) or ""
        from_settings = {
            "image": {"repository": repository, "tag": tag},
            "priorityClass": {"name": priority_class, "create": bool(priority_class)},
            "site": site,
        }
        return changed(from_settings, self.values)

    def start(self):
        self.install("--force-conflicts")  # With `stop`, over the number of replicas.
        self.wait_until_it_leads()

    def wait_until_it_leads(self):
        def leads():
            logs = [self._log_of(name) for name in self.pod_names()]
            if any(status["restartCount"] for pod in self.pods() for status in _container_statuses(pod)):
                raise RuntimeError(f"The operator did not start:\n{self.log()}")
            return any("Watching DFlashDeployments" in log for log in logs)

        try:
            eventually(leads)
        except TimeoutError:
            events = self.cluster.kubectl("get", "events", "--namespace", chart.NAMESPACE).stdout
            raise RuntimeError(f"The operator did not start:\n{events}\n{self.log()}") from None

    def stop(self):
        """Scale it to zero, and return its exit status."""
        names = self.pod_names()
        self.cluster.api.patch(f"{_DEPLOYMENT}/scale", {"spec": {"replicas": 0}})
        eventually(lambda: not self.pods())
        return max((self.cluster.exit_status(chart.NAMESPACE, name) for name in names), default=0)

    @contextlib.contextmanager
    def restarted_with(self, values=None, **changes):
        """Restart the operator with other settings or chart values, and restore them when the block ends."""
        usual = self.settings, self.values
        try:
            self._restart(self.settings | changes, changed(self.values, values or {}))
            yield
        finally:
            self._restart(*usual)

    def pods(self):
        selector = f"app.kubernetes.io/instance={chart.RELEASE}"
        pods = self.cluster.api.get(f"/api/v1/namespaces/{chart.NAMESPACE}/pods", labelSelector=selector)["items"]
        self._pod_names += [name for pod in pods if (name := pod["metadata"]["name"]) not in self._pod_names]
        return pods

    def pod_names(self):
        return [pod["metadata"]["name"] for pod in self.pods()]

    def log(self):
        """Return the logs of all the operator's pods so far, the oldest first."""
        return "".join(map(self._log_of, self._pod_names))

    @property
    def metrics_url(self):
        """The URL of the operator's metrics. It changes with a restart, since each pod has its own address."""
        return f"http://{self.pods()[0]['status']['podIP']}:{self._metrics_port}/metrics"

    def metrics(self, **labels):
        """Return the samples that have these labels."""
        with _DIRECT.open(self.metrics_url, timeout=10) as reply:
            families = text_string_to_metric_families(reply.read().decode())
        return [sample for family in families for sample in family.samples if labels.items() <= sample.labels.items()]

    def _restart(self, settings, values):
        self.stop()
        self.settings, self.values = settings, values
        self.start()

    def _log_of(self, name):
        return self.cluster.logs(chart.NAMESPACE, name)


def _container_statuses(pod):
    return pod["status"].get("containerStatuses", ())
