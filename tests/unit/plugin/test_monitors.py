import json

import pytest

from tests.unit.plugin.stories import end_of, monitor
from tests.unit.plugin.test_reports import poisoned

GOOD, LOW = ({"rate": 0.1 * length, "length": length, "perPosition": [0.2 * length]} for length in (4.0, 1.1))
SINCE = {"workload": "Deployment/vllm", "since": "2030-01-01T00:00:00Z"}
COLLAPSED = monitor(
    "Ready",
    "Degraded",
    selector="app in (a,b)",
    replicas=2,
    readyReplicas=1,
    engine="vllm",
    template="new",
    acceptance=LOW | {"source": "Traffic"},
    templates=[
        {"hash": "new", "acceptance": LOW, "rollout": {"previous": "old", "before": GOOD, "after": LOW, "fell": True}}
        | SINCE,
        {"hash": "old", "acceptance": GOOD} | SINCE,
    ],
)
NO_DEPLOYMENT = (404, {"message": "not found", "details": {"name": "theirs"}})


@pytest.mark.parametrize("name", ["dfm/theirs", "dflashmonitors.serving.dflash.dev/theirs", "theirs"])
def test_status_shows_a_monitors_templates_and_what_to_do(dflash, api, name):
    api.routes["/dflashmonitors"] = [COLLAPSED]
    done = dflash(f"status {name}", NO_DEPLOYMENT)
    assert (done.status, done.out.splitlines()[0]) == (0, "ns/theirs: Watching (Why)")
    assert "length fell from 4.00 to 1.10 at its rollout" in done.out
    assert "A monitor only reports" in done.out
    assert "kubectl get pods -n ns -l 'app in (a,b)'" in done.out


@pytest.mark.parametrize(("condition", "status"), [("Ready", 0), ("Stalled", 3)])
def test_a_watch_waits_for_the_first_reading(dflash, api, condition, status):
    api.routes["/dflashmonitors"] = [monitor("Reconciling"), [monitor(condition)]]
    done = dflash("status dfm/theirs -w --timeout 20s -o json")
    assert (done.status, json.loads(done.out)["kind"]) == (status, "DFlashMonitor")


def test_the_list_has_monitors_apart_from_the_items_that_scripts_read(dflash, api):
    api.routes["/dflashmonitors"] = [{"items": [COLLAPSED]}]
    deployments = {"items": [end_of("good edit")]}
    assert " ".join(dflash("status", deployments).out.splitlines()[-1].split()) == (
        "theirs Watching 1/2 vllm 11.0% 1.10 new Why"
    )
    listed = json.loads(dflash("status -o json", deployments).out)
    assert [[each["name"] for each in listed[key]] for key in ("items", "monitors")] == [["qwen"], ["theirs"]]
    assert dflash("status").out.startswith("MONITOR")


@pytest.mark.parametrize("refusal", [(404, "404 page not found"), (403, {"message": "cannot list"})])
def test_the_list_works_without_the_crd_or_the_right_to_read_it(dflash, api, refusal):
    api.routes["/dflashmonitors"] = [refusal]
    done = dflash("status", {"items": [end_of("good edit")]})
    assert (done.status, len(done.out.splitlines()), done.err) == (0, 2, "")
    assert "has no DFlashDeployment theirs" in dflash("status theirs", NO_DEPLOYMENT).err
    assert dflash("status dfm/theirs").status == 3


@pytest.mark.parametrize("command", ["history", "retry", "promote", "abort", "rollback", "restart", "logs"])
@pytest.mark.parametrize("name", ["dfm/theirs", "theirs"])
def test_a_monitor_steers_nothing(dflash, api, command, name):
    api.routes["/dflashmonitors"] = [COLLAPSED]
    done = dflash(f"{command} {name}", NO_DEPLOYMENT)
    assert (done.status, "steers nothing" in done.err) == (2, True)
    assert all(request.method == "GET" for request in api.requests if "monitors" in request.path)


@pytest.mark.parametrize("line", ["status dfm/theirs", "status"])
def test_a_monitor_cannot_send_control_codes_or_forge_a_line(dflash, api, line):
    body = COLLAPSED | {"status": poisoned(COLLAPSED["status"])}
    api.routes["/dflashmonitors"] = [{"items": [body]} if line == "status" else body]
    printed = dflash(line).out
    assert "forged" in printed
    assert all(each.isprintable() and not each.startswith("forged") for each in printed.split("\n"))
