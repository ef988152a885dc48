"""A local cluster with the CRD installed and the operator running against it."""

import contextlib
import sys
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.local_cluster import Image, LocalCluster
from tests.local_cluster.polling import eventually

ROOT = Path(__file__).parents[2]
DFLASHCTL = Path(sys.executable).with_name("dflashctl")
JOB_IMAGE = "dflash-operator:local"
DEFAULT_ENGINE_IMAGE = "vllm/vllm-openai:v0.35.0"
STAND_IN_ENGINE = [sys.executable, "-m", "tests.standins.engine"]
SGLANG_IMAGE = "lmsysorg/sglang:v1.0.1"
STAND_IN_SGLANG = Image(
    {"sglang": [sys.executable, "-m", "sglang.cli.main"], "python3": [sys.executable]},
    env={"PYTHONPATH": str(ROOT / "tests" / "standins" / "fake_sglang" / "site")},
)


class Operator:
    """`dflashctl operator`, under the service account and the role that the manual gives it."""

    def __init__(self, cluster, settings):
        self.cluster, self.settings = cluster, settings
        self.log_file = cluster.folder / "operator.log"
        self._kubeconfig = cluster.kubeconfig_for("dflash-system", "dflash-operator")
        self._metrics_port = cluster.free_port()
        self._process = None

    def start(self):
        settings_file = self.cluster.folder / "settings.yaml"
        settings_file.write_text(yaml.safe_dump(self.settings))
        options = [f"--settings={settings_file}", f"--kubeconfig={self._kubeconfig}"]
        command = [DFLASHCTL, "operator", *options, f"--metrics-port={self._metrics_port}", "--verbose"]
        starts = self.log().count("Watching")
        self._process = self.cluster.spawn(command, self.log_file)
        eventually(lambda: self.log().count("Watching") > starts or self._process.poll() is not None)
        if self._process.poll() is not None:
            raise RuntimeError(f"The operator did not start:\n{self.log()}")

    def stop(self):
        self._process.terminate()
        return self._process.wait(30)

    @contextlib.contextmanager
    def restarted_with(self, **changes):
        usual = self.settings
        try:
            self._restart(usual | changes)
            yield
        finally:
            self._restart(usual)

    def _restart(self, settings):
        self.stop()
        self.settings = settings
        self.start()

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def metrics(self, **labels):
        """Return the samples that have these labels."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self._metrics_port}/metrics", timeout=10) as reply:
            families = text_string_to_metric_families(reply.read().decode())
        return [sample for family in families for sample in family.samples if labels.items() <= sample.labels.items()]


@contextlib.contextmanager
def platform(hub, engine_images, say=lambda message: None, **settings):
    """Yield (cluster, operator). The cluster has no node yet."""
    images = {JOB_IMAGE: Image({"dflashctl": [str(DFLASHCTL)]}), **engine_images}
    with LocalCluster(images, say) as cluster:
        say("Installing the CRD and starting the operator")
        cluster.install_crds(ROOT / "crds")
        cluster.kubectl("apply", "-f", ROOT / "examples" / "site" / "rbac.yaml")
        site = {
            "jobImage": JOB_IMAGE,
            "hubEndpoint": hub.url,
            "enginePort": cluster.free_port(),
            "priorityClassName": "dflash-engine",
        }
        operator = Operator(cluster, site | settings)
        operator.start()
        yield cluster, operator
