"""examples/platform on a real API server, Prometheus and Alertmanager, around a resource of each engine.

No package has the CRDs of the other projects, so their schemas are checked only if DFLASH_CRDS names a folder with:

    kubernetes-sigs/gateway-api v1.6.1                     gateway.networking.k8s.io_httproutes.yaml (standard)
    kubernetes-sigs/gateway-api-inference-extension v1.6.0 inference.networking.k8s.io_inferencepools.yaml
    kedacore/keda v2.20.2                                  keda.sh_scaledobjects.yaml
    prometheus-operator/prometheus-operator v0.93.0        monitoring.coreos.com_alertmanagerconfigs.yaml
"""

import json
import os
import queue
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from dflash_operator.api import names
from testbed.harness import chart, prometheus
from testbed.harness.alertmanager import install_alertmanager, start_alertmanager
from testbed.harness.bench import SECOND, engine_env, spec, stand_in_platform, uids
from testbed.harness.examples import PLATFORM, example, objects_of, route_matches
from testbed.harness.traffic import steady_load
from testbed.images import debian
from testbed.local_cluster.polling import eventually

NAME = "qwen-production"
PARSERS = {"reasoningParser": "qwen3", "toolCallParser": "qwen3_coder"}
CRDS = os.environ.get("DFLASH_CRDS")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    values = {"monitoring": {"podMonitors": {"interval": "1s"}}}
    with stand_in_platform(tmp_path_factory.mktemp("models"), values=values) as new_bench, new_bench() as bench:
        prometheus.define_kinds(bench.cluster)
        bench.operator.install()
        bench.add_node("gpu-1", gpus=8)
        yield bench


@pytest.fixture(scope="module")
def server(bench):
    return prometheus.Prometheus(bench.cluster, "1s")


@pytest.fixture(scope="module")
def qwen(bench):
    """vLLM serves with no traffic, beside a candidate whose trial never ends."""
    qwen = bench.deployment(NAME)
    qwen.apply(spec(engine=PARSERS))
    qwen.wait_for_outcome("Serving")
    qwen.apply(spec(drafter=SECOND, engine=engine_env(STANDIN_STEP_SECONDS=5)))
    eventually(lambda: sum(pod["status"]["phase"] == "Running" for pod in qwen.children("pods", component="trial")))
    return qwen


def selected(bench, namespace, selector):
    labels = ",".join(map("=".join, selector["matchLabels"].items()))
    return bench.cluster.api.get(f"/api/v1/namespaces/{namespace}/pods", labelSelector=labels)["items"]


def apply(bench, documents):
    options = ("apply", "--dry-run=server", "--validate=strict", "-f", "-")
    return bench.deployment(NAME).kubectl(*options, input=yaml.safe_dump_all(documents), check=False)


def assert_accepted(bench, name):
    """Accepted with no warning, by a schema that does refuse a misspelt field."""
    documents = example(name)
    result = apply(bench, documents)
    assert (result.stderr, result.stdout.count("created")) == ("", len(documents))
    for each in documents:
        assert "unknown field" in apply(bench, [each | {"spec": each["spec"] | {"misspelt": 1}}]).stderr


@pytest.mark.parametrize("name", ["hpa", "networkpolicy"])
def test_kubernetes_accepts_its_own_kinds(bench, name):
    assert_accepted(bench, name)


@pytest.mark.skipif(not CRDS, reason="DFLASH_CRDS does not name a folder with the other projects' CRDs")
def test_the_other_projects_schemas_accept_theirs(bench):
    bench.cluster.kubectl("create", "-f", CRDS)
    bench.cluster.kubectl("wait", "--for=condition=Established", "-f", CRDS)
    for name in ("httproute", "inferencepool", "keda", "alertmanagerconfig"):
        assert_accepted(bench, name)


def test_the_routes_take_only_whole_paths_of_the_openai_api_to_the_service(qwen):
    assert {(match["type"], match["value"][:4]) for match in route_matches()} == {("Exact", "/v1/")}
    (service,) = qwen.children("services")
    backends = [
        ref for each in objects_of("HTTPRoute") for rule in each["spec"]["rules"] for ref in rule["backendRefs"]
    ]
    to_services = {(each["name"], each["port"]) for each in backends if "kind" not in each}
    assert to_services == {(service["metadata"]["name"], service["spec"]["ports"][0]["port"])}


def test_the_pool_has_the_pods_of_the_service_and_not_the_candidate(bench, qwen):
    (pool,) = objects_of("InferencePool")
    members = selected(bench, bench.namespace, pool["spec"]["selector"])
    assert (len(members), len(qwen.engine_pods())) == (1, 2)
    assert pool["spec"]["selector"]["matchLabels"] == qwen.children("services")[0]["spec"]["selector"]


def test_the_network_policy_covers_every_engine_and_admits_the_operator_and_the_trial(bench, qwen):
    """The test bed enforces no policy, so this shows only what its selectors select."""
    (policy,) = (each["spec"] for each in objects_of("NetworkPolicy"))
    (rule,), engines = policy["ingress"], qwen.engine_pods()
    assert uids(selected(bench, bench.namespace, policy["podSelector"])) == uids(engines)
    assert rule["ports"] == [{"port": engines[0]["spec"]["containers"][0]["ports"][0]["name"]}]
    admitted = set()
    for peer in (each for each in rule["from"] if "podSelector" in each):
        (namespace,) = peer["namespaceSelector"]["matchLabels"].values() if len(peer) > 1 else [bench.namespace]
        admitted |= uids(selected(bench, namespace, peer["podSelector"]))
    (operator,) = bench.cluster.api.get(f"/api/v1/namespaces/{chart.NAMESPACE}/pods")["items"]
    assert admitted == uids([operator, *qwen.children("pods", component="trial")])


def test_both_autoscalers_name_the_resource():
    production = yaml.safe_load((PLATFORM.parent / "production.yaml").read_text())
    targets = [each["spec"]["scaleTargetRef"] for each in (*example("hpa"), *example("keda"))]
    assert (
        targets == [{"apiVersion": names.API_VERSION, "kind": names.KIND, "name": production["metadata"]["name"]}] * 2
    )


def keda_values(server, deployment):
    """What KEDA's triggers read: the requests that wait, and those that run."""
    queries = (trigger["metadata"]["query"] for trigger in example("keda")[0]["spec"]["triggers"])
    ours = (each.replace('"default"', f'"{deployment.namespace}"').replace(NAME, deployment.name) for each in queries)
    return [value for query in ours for _, value in server.now(query)]


def hpa_values(server, deployment):
    """What prometheus-adapter would ask for each of the HPA's metrics, for the pod that the scale's selector finds."""
    selector = deployment.cluster.api.get(f"{deployment.path}/scale")["status"]["selector"]
    pod = deployment.kubectl("get", "pods", "-l", selector, "-o", "jsonpath={.items[*].metadata.name}").stdout
    rules = {rule["name"]["as"]: rule for rule in example("prometheus-adapter-values")[0]["rules"]["custom"]}
    values = []
    for metric in example("hpa")[0]["spec"]["metrics"]:
        rule = rules[metric["pods"]["metric"]["name"]]
        if pod in (labels["pod"] for labels, _ in server.now(rule["seriesQuery"])):
            matchers = f'namespace="{deployment.namespace}",pod="{pod}"'
            query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod").replace("<<.LabelMatchers>>", matchers)
            values += [value for _, value in server.now(query)]
    return values


def test_the_requests_of_a_trial_scale_nothing(server, qwen):
    eventually(lambda: server.now(f'vllm:num_requests_running{{name="{NAME}"}} > 0') and keda_values(server, qwen))
    assert keda_values(server, qwen) == eventually(lambda: hpa_values(server, qwen)) == [0, 0]


@pytest.mark.parametrize("engine", ["vllm", pytest.param("sglang", marks=pytest.mark.lengthy)])
def test_the_autoscalers_queries_follow_the_load_through_the_charts_pod_monitor(bench, server, engine):
    busy = bench.deployment(f"on-{engine}")
    busy.apply(spec(engine={"name": engine} | engine_env(STANDIN_STEP_SECONDS=0.01), trial={"maxTokens": 32}))
    busy.wait_for_outcome("Serving")
    with steady_load(busy, "Hello", clients=3, pause=0, max_tokens=256):
        eventually(lambda: keda_values(server, busy) == hpa_values(server, busy) == [0, 3])


@pytest.fixture
def slack():
    """A webhook on loopback. Yield its URL, and a queue of the messages that it gets."""
    messages = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

    with HTTPServer(("127.0.0.1", 0), Handler) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{webhook.server_port}", messages
        webhook.shutdown()


@pytest.mark.skipif(debian.unsupported_reason() is not None, reason="Debian's Alertmanager needs root on Debian")
def test_alertmanager_sends_the_charts_alerts_to_slack(bench, slack, tmp_path):
    def amtool(*arguments):
        return subprocess.run([install_alertmanager() / "bin" / "amtool", *arguments], capture_output=True, text=True)

    def receiver_of(alert):
        route = ("config", "routes", "test", f"--config.file={PLATFORM}/alertmanager.yaml", f"alertname={alert}")
        return amtool(*route).stdout.strip()

    alerts = yaml.safe_load((chart.CHART / "files" / "alerts.yaml").read_text())
    assert amtool("check-config", PLATFORM / "alertmanager.yaml").returncode == 0
    assert (set(map(receiver_of, alerts)), receiver_of("KubePodCrashLooping")) == ({"dflash-slack"}, "others")

    (config,), (url, messages) = example("alertmanager"), slack
    (tmp_path / "url").write_text(url)
    (settings,) = config["receivers"][1]["slack_configs"]
    settings["api_url_file"], config["route"]["routes"][0]["group_wait"] = str(tmp_path / "url"), "0s"
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    address = start_alertmanager(bench.cluster, tmp_path / "config.yaml")
    notes = [f"--annotation={each}" for each in ("summary=Stalled.", "description=Why.", "runbook_url=runbook")]
    add = ("alert", "add", f"--alertmanager.url={address}", "alertname=DFlashStalled", "name=qwen", *notes)
    eventually(lambda: amtool(*add).returncode == 0)
    (shown,) = messages.get(timeout=30)["attachments"]
    assert (shown["title"], shown["text"]) == ("[FIRING] DFlashStalled: Stalled.", "Why. runbook\n")

    (namespaced,) = example("alertmanagerconfig")[0]["spec"]["receivers"][0]["slackConfigs"]
    assert (namespaced["title"], namespaced["text"]) == (settings["title"], settings["text"])
