"""A real Prometheus watches rollouts, a rollback and every kind of trouble, through what the chart installs."""

import contextlib
import math
import re
import time
from dataclasses import dataclass, field
from datetime import datetime

import pytest
import yaml

from testbed.grafana.panels import display
from testbed.harness import chart, prometheus
from testbed.harness.bench import SECOND, spec, stand_in_platform
from testbed.harness.dashboards import dashboard, filled_in, queries
from testbed.harness.traffic import steady_load
from testbed.local_cluster.polling import eventually
from testbed.standins.fake_vllm.model import SOUND
from testbed.standins.repos import write_target

ALERTS = list(yaml.safe_load((chart.CHART / "values.yaml").read_text())["monitoring"]["alerts"]["rules"])
INTERVAL, WINDOW_SECONDS = "1s", 4
VALUES = {
    "replicas": 2,
    "monitoring": {
        "podMonitors": {"interval": INTERVAL},
        # A scrape that times out on a busy machine must not count as an operator that is down.
        "alerts": {"rules": {alert: {"for": "4s" if alert == "DFlashOperatorDown" else "1s"} for alert in ALERTS}},
    },
}
THRESHOLDS = {"minAcceptanceRate": 0.1, "minSpeedup": 0.01}
COMPARED = {"baseline": "Auto"}
EASY, HARD = "Request {}".format, "Something unfamiliar"
# What the stand-in engines accept of a draft of seven tokens.
BY_POSITION = [SOUND**depth for depth in range(1, 8)]
ACCEPTED = sum(BY_POSITION)


@dataclass
class Story:
    """`sound` (vLLM) is rolled out anew, `shifted` (SGLang) is rolled back, and `observed`, `homeless` and `edited`
    have the other troubles. In the end all is fixed."""

    bench: object
    server: prometheus.Prometheus
    moments: dict = field(default_factory=dict)
    alerts: dict = field(default_factory=dict)
    history: dict = field(default_factory=dict)

    def __post_init__(self):
        self.sound, self.shifted, self.observed, self.homeless, self.edited = map(
            self.bench.deployment, ("sound", "shifted", "observed", "homeless", "edited")
        )

    def play(self):
        eventually(lambda: len(self.server.now("dflash_leader")) == 2 and not self.server.firing())
        for act in (self.start, self.serve, self.go_wrong, self.lose_the_operator, self.fix):
            self.moments[act.__name__] = time.time()
            act()
        self.moments["end"] = time.time()

    def start(self):
        self.bench.add_node("gpu-1", gpus=16)
        self.sound.apply(spec(guard=THRESHOLDS, trial=COMPARED))
        on_sglang = {"engine": {"name": "sglang"}, "target": {"uri": "hf://acme/with-mtp"}}
        self.shifted.apply(spec(guard=THRESHOLDS, trial=COMPARED, **on_sglang))
        self.observed.apply(spec(guard={"mode": "Observe"}, drafter={"followInterval": "10s"}))
        self.homeless.apply(spec(gpu={"product": "rare"}))
        self.edited.apply(spec(guard={"mode": "Observe", "minSpeedup": 100}, trial=COMPARED))
        self.expect("DFlashStalled", "homeless")
        self.bench.add_node("rare-1", gpu_product="rare")
        for each in (self.sound, self.shifted, self.observed, self.homeless, self.edited):
            each.wait_for("Guarded", "Scraping")
        self.wait_until_scraped(self.sound, self.shifted)

    def serve(self):
        # The longer a reply, the closer its acceptance is to the mean.
        load = {"clients": 1, "max_tokens": 256}
        with steady_load(self.sound, EASY, **load), steady_load(self.shifted, EASY, **load):
            time.sleep(WINDOW_SECONDS + 1)
            self.moments["busy"] = time.time()
        self.moments["idle"] = time.time() + WINDOW_SECONDS + 1
        time.sleep(WINDOW_SECONDS + 1)

    def go_wrong(self):
        self.sound.apply(spec(guard=THRESHOLDS, trial=COMPARED, drafter=SECOND))
        self.bench.remove_node("rare-1")
        with steady_load(self.shifted, HARD, clients=1, max_tokens=16):
            self.shifted.wait(lambda status: status["phase"] != "Serving")
        with steady_load(self.observed, HARD, clients=1, max_tokens=16):
            self.expect("DFlashLowAcceptance", "observed")
        with steady_load(self.edited, EASY, clients=1):
            self.expect("DFlashLowSpeedup", "edited")
        self.edited.apply(spec(guard={"mode": "Observe"}, trial=COMPARED))
        self.edited.kubectl("set", "image", f"pod/{self.edited.engine_pods()[0]['metadata']['name']}", "engine=other")
        self.expect("DFlashEngineFailing", "edited")
        self.expect("DFlashOutage", "homeless")
        self.expect("DFlashUnavailable", "homeless")
        self.expect("DFlashRolledBack", "shifted")
        self.expect("DFlashServingFallback", "shifted")
        self.sound.wait_for_phase("Serving")

        self.bench.hub.fail_with = 401
        with self.out_of_reach(self.observed), steady_load(self.sound, EASY, clients=1, pause=0.2):
            self.expect("DFlashGuardBlind", "observed")
            self.expect("DFlashNotFollowing", "observed")
            self.wait_until_scraped(self.sound)
            eventually(lambda: len(self.panel("Acceptance by position", "sound", time.time())) == 2 * len(BY_POSITION))
        self.bench.hub.fail_with = None
        self.history = {each.name: each.status["history"] for each in (self.sound, self.shifted)}

    def lose_the_operator(self):
        self.bench.operator.stop()
        self.expect("DFlashOperatorDown", None)
        self.moments["no operator"] = time.time()
        self.bench.operator.start()
        eventually(lambda: self.server.now("dflash_phase") and ("DFlashOperatorDown", None) not in self.server.firing())

    def fix(self):
        self.shifted.retry("again")
        self.edited.kubectl("delete", "pod", self.edited.engine_pods()[0]["metadata"]["name"])
        self.bench.add_node("rare-1", gpu_product="rare")
        # A test says which alerts are left.
        with steady_load(self.observed, EASY, clients=1), contextlib.suppress(TimeoutError):
            eventually(lambda: not self.server.firing())

    def expect(self, alert, name):
        try:
            self.alerts[alert] = eventually(lambda: self.server.firing()[alert, name])
        except TimeoutError:
            state = self.bench.cluster.kubectl("get", "dfd,pods", "--all-namespaces").stdout
            raise AssertionError(f"{alert} never fired for {name}: {list(self.server.firing())}\n{state}") from None

    def wait_until_scraped(self, *deployments):
        for each in deployments:
            query = f'up{{name="{each.name}", revision="{each.status["servingRevision"]}"}} == 1'
            eventually(lambda query=query: self.server.now(query))

    @contextlib.contextmanager
    def out_of_reach(self, deployment):
        """Its pod is said to have the operator's address, where no engine listens."""
        [pod] = deployment.engine_pods()
        path = f"/api/v1/namespaces/{deployment.namespace}/pods/{pod['metadata']['name']}/status"

        def move_to(other):
            self.bench.cluster.api.patch(path, {"status": {key: other["status"][key] for key in ("podIP", "podIPs")}})

        move_to(self.bench.operator.pods()[0])
        yield
        move_to(pod)

    def as_sent(self, query, resource=None):
        """With the variables of the dashboard on one resource, or of the fleet's on all."""
        chosen = {"namespace": self.bench.namespace, "resource": resource} if resource else {}
        windows = {"__rate_interval": f"{WINDOW_SECONDS}s", "__range": "30m"}
        return filled_in(query, **{"namespace": ".+", "resource": ".+"} | chosen | windows)

    def panel(self, title, resource, at, reference="A"):
        query = queries("deployment" if resource else "fleet")[title, reference]
        return self.server.now(self.as_sent(query, resource), time=self.moments.get(at, at))

    def shown(self, title, resource, at):
        """Return what Grafana makes of a panel's results: {column: [text of each cell]}."""
        (panel,) = (
            each for each in dashboard("deployment" if resource else "fleet")["panels"] if each["title"] == title
        )
        results = {each["refId"]: self.panel(title, resource, at, each["refId"]) for each in panel["targets"]}
        return display([(panel, results)])[0]

    def fired(self, start="start", end="end"):
        found = self.throughout('ALERTS{alertstate="firing"}', start, end)
        return {(labels["alertname"], labels.get("name")) for labels, _ in found}

    def throughout(self, query, start="start", end="end"):
        return self.server.between(self.moments[start], self.moments[end], query)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    with stand_in_platform(tmp_path_factory.mktemp("models"), values=VALUES) as new_bench, new_bench() as bench:
        bench.hub.publish("acme/with-mtp", write_target(tmp_path_factory.mktemp("mtp"), mtp_num_hidden_layers=1))
        # The chart was installed with no Prometheus operator in the cluster. An upgrade finds that one has come.
        prometheus.define_kinds(bench.cluster)
        bench.operator.install()
        story = Story(bench, prometheus.Prometheus(bench.cluster, INTERVAL))
        story.play()
        yield story


def test_each_alert_fires_for_its_own_trouble_and_for_no_other(story):
    # With its acceptance, `shifted` loses its speed-up, but it may be rolled back before that shows.
    assert story.fired(end="fix") - {("DFlashLowSpeedup", "shifted")} == {
        ("DFlashLowSpeedup", "edited"),
        ("DFlashOutage", "homeless"),
        ("DFlashUnavailable", "homeless"),
        ("DFlashEngineFailing", "edited"),
        ("DFlashStalled", "homeless"),
        ("DFlashLowAcceptance", "observed"),
        ("DFlashGuardBlind", "observed"),
        ("DFlashNotFollowing", "observed"),
        ("DFlashRolledBack", "shifted"),
        ("DFlashServingFallback", "shifted"),
        ("DFlashOperatorDown", None),
    }
    assert story.alerts.keys() == set(ALERTS)


def test_all_are_quiet_before_the_trouble_and_once_it_is_fixed(story):
    assert story.fired("busy", "go_wrong") == set()
    # The fix deletes the only pod of `edited`.
    assert story.fired("fix") - story.fired(end="fix") <= {("DFlashOutage", "edited"), ("DFlashUnavailable", "edited")}
    assert story.server.firing() == {}


def test_an_alert_names_the_resource_the_reason_and_the_next_step(story):
    namespace = story.bench.namespace
    for alert, name, reason in (
        ("DFlashStalled", "homeless", r"\(NoMatchingNode\)"),
        ("DFlashLowAcceptance", "observed", r"\(LowAcceptanceLength\)"),
        ("DFlashLowSpeedup", "edited", r"\(UnderMinSpeedup\)"),
        ("DFlashRolledBack", "shifted", r"\(LowAcceptance(Length|Rate)\)"),
        ("DFlashServingFallback", "shifted", "method mtp"),
    ):
        description = story.alerts[alert]["annotations"]["description"]
        assert re.fullmatch(f"{namespace}/{name} .*{reason}.* kubectl dflash status -n {namespace} {name}", description)
        assert story.alerts[alert]["labels"]["namespace"] == namespace


def test_an_alert_keeps_firing_while_the_operator_is_replaced(story):
    firing = 'count(ALERTS{alertname="DFlashRolledBack", alertstate="firing"}) or vector(0)'
    [(_, counts)] = story.throughout(firing, "lose_the_operator", "fix")
    assert set(counts) == {1}


def test_a_standby_is_scraped_but_reports_on_no_resource(story):
    busy = story.moments["busy"]
    replicas = {value: labels["pod"] for labels, value in story.server.now("dflash_leader", time=busy)}
    assert replicas.keys() == {0, 1}
    assert story.server.now(f'{{pod="{replicas[0]}", name!=""}}', time=busy) == []
    assert ("DFlashOperatorDown", None) not in story.fired(end="lose_the_operator")


def test_only_engines_are_scraped_and_they_carry_resource_revision_and_method(story):
    targets = [labels for labels, _ in story.throughout('up{job=~".*-engines"}')]
    assert {labels["container"] for labels in targets} == {"engine"}
    of_sound = {(labels["revision"], labels["method"]) for labels in targets if labels["name"] == "sound"}
    baselines = {(revision, method) for revision, method in of_sound if method == "none"}
    assert of_sound - baselines == {(entry["revision"], "dflash") for entry in story.history["sound"]}
    assert len(baselines) <= 1


@pytest.mark.parametrize(
    ("board", "resource", "without_data"),
    [
        ("fleet", None, set()),
        ("deployment", "sound", {"Rollbacks"}),
        ("deployment", "shifted", {"Acceptance by position"}),
    ],
    ids=["fleet", "vLLM, never rolled back", "SGLang, which has no positions"],
)
def test_every_query_returns_data(story, board, resource, without_data):
    results = {key: story.throughout(story.as_sent(query, resource)) for key, query in queries(board).items()}
    assert {title for (title, _), series in results.items() if not series} == without_data
    assert all(math.isfinite(value) for series in results.values() for _, values in series for value in values)


@pytest.mark.parametrize("board", ["fleet", "deployment"])
def test_the_variables_offer_the_resources(story, board):
    offered = {}
    for variable in dashboard(board)["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered[variable["name"]] = story.server.ask(f"label/{label}/values", **{"match[]": story.as_sent(selector)})
    resources = ["edited", "homeless", "observed", "shifted", "sound"]
    assert offered == {"namespace": [story.bench.namespace], "resource": resources}


@pytest.mark.parametrize("resource", ["sound", "shifted"], ids=["vLLM", "SGLang"])
def test_the_figures_are_what_the_engine_did(story, resource):
    def figure(title, reference="A"):
        [(_, value)] = story.panel(title, resource, "busy", reference)
        return value

    assert figure("Speed-up") * figure("Acceptance length", "C") == pytest.approx(1 + ACCEPTED, rel=0.15)
    assert figure("Acceptance length") == pytest.approx(1 + ACCEPTED, rel=0.05)
    assert figure("Acceptance rate") == pytest.approx(ACCEPTED / 7, rel=0.05)
    assert (figure("Acceptance length", "B"), figure("Acceptance rate", "B")) == (1.5, 0.1)
    wasted_per_token = figure("Wasted draft tokens a second") / figure("Tokens a second")
    assert wasted_per_token == pytest.approx((7 - ACCEPTED) / (1 + ACCEPTED), rel=0.2)


def test_acceptance_by_position(story):
    shares = {labels["position"]: share for labels, share in story.panel("Acceptance by position", "sound", "busy")}
    assert shares == pytest.approx({f"{position:02}": share for position, share in enumerate(BY_POSITION)}, abs=0.03)


@pytest.mark.parametrize("resource", ["sound", "shifted"], ids=["vLLM", "SGLang"])
def test_idle_is_a_gap_in_every_ratio(story, resource):
    for title in ("Acceptance length", "Acceptance rate", "Length by pod", "Time per output token"):
        assert story.panel(title, resource, "idle") == []
    assert [value for _, value in story.panel("Tokens a second", resource, "idle")] == [0]


def test_the_candidate_stands_beside_the_serving_revision(story):
    query = story.as_sent(queries("deployment")["Candidate beside the serving revision", "A"], "sound")
    roles = {(labels["role"], labels["revision"]) for labels, _ in story.throughout(query, "go_wrong")}
    new, old = (entry["revision"] for entry in story.history["sound"])
    assert roles >= {("Serving", old), ("Candidate", new), ("Serving", new)}


def test_the_axis_of_the_positions_counts_from_zero(story):
    positions, shares = story.shown("Acceptance by position", "sound", "busy").values()
    assert positions == [str(position) for position in range(7)]
    assert [float(share.removesuffix("%")) / 100 for share in shares] == pytest.approx(BY_POSITION, abs=0.03)


def test_the_table_of_revisions_has_one_row_with_each_figure_under_its_title(story):
    table = story.shown("Candidate beside the serving revision", "sound", "busy")
    assert list(table) == [
        *("Role", "Revision", "Method", "Engine", "Draft tokens"),
        *("Trial length", "Trial rate", "Trial tokens/s", "Live length", "Live rate"),
    ]
    assert [table[column] for column in ("Role", "Method", "Draft tokens")] == [["Serving"], ["dflash"], ["7"]]
    assert float(table["Live rate"][0].removesuffix("%")) / 100 == pytest.approx(ACCEPTED / 7, rel=0.1)


def test_the_fleets_tables_list_the_most_urgent_first_and_are_never_blank(story):
    assert story.shown("Needs attention", None, "busy") == {"Problem": ["None"]}
    assert story.shown("Needs attention", None, "no operator") == {"Problem": ["Unknown: the operator is down"]}
    trouble = story.shown("Needs attention", None, "lose_the_operator")
    assert list(trouble) == ["Namespace", "Name", "Problem", "Reason"]
    assert (trouble["Name"][0], trouble["Problem"][0]) == ("homeless", "Outage")
    resources = story.shown("Resources, the closest to their minimum length first", None, "busy")
    assert (set(resources["Name"][:2]), len(resources["Name"])) == ({"sound", "shifted"}, 5)


def test_promotions_and_rollbacks_are_marked_when_they_happened(story):
    def marks(title, resource):
        found = story.throughout(story.as_sent(queries("deployment")[title, None], resource), end="fix")
        return {labels["revision"]: value / 1000 for labels, values in found for value in values}

    def times(resource, field):
        entries = (entry for entry in story.history[resource] if field in entry)
        return {entry["revision"]: datetime.fromisoformat(entry[field]).timestamp() for entry in entries}

    assert len(marks("Promotions", "sound")) == 2
    assert marks("Promotions", "sound") == pytest.approx(times("sound", "promotedAt"), abs=1)
    assert marks("Rollbacks", "shifted") == pytest.approx(times("shifted", "rejectedAt"), abs=1)


def test_the_fleet_counts_each_resource_once_and_lists_the_most_urgent_first(story):
    [(_, counts)] = story.throughout(story.as_sent(queries("fleet")["Rolled back", "A"]))
    assert set(counts) == {0, 1}
    rows = sorted(story.panel("Needs attention", None, "lose_the_operator"), key=lambda row: row[1])
    assert (rows[0][0]["name"], rows[0][0]["problem"]) == ("homeless", "Outage")
    assert {labels["name"] for labels, _ in rows} == {"homeless", "edited", "observed", "shifted"}
