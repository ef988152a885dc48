"""The four requests, answered by the real planner in a simulation that moves on with every call to the API."""

import json

import pytest

from dflash_operator.cli.plugin import steering
from testbed.simulation import Simulation, serving, spec
from tests.unit.plugin.stories import body_of, edited, end_of, gated, gated_checkpoint, story

WATCH = "--watch --timeout 20s -o json"
FORBIDDEN = (403, {"message": "not allowed"})


def answering(sim, *, operator_runs=True, only_patch=False, seconds=5):
    def reply(request):
        if request.method == "PATCH" and "dryRun" not in request.path:
            sim.annotations |= json.loads(request.body)["metadata"]["annotations"]
        elif only_patch and request.method != "PATCH":
            return FORBIDDEN
        elif operator_runs and sim.annotations:
            sim.run_for(seconds=seconds)
        return [body_of(sim)] if "watch=true" in request.path else body_of(sim)

    return reply


def first_deployment(**speculation):
    sim = Simulation(spec(speculation=speculation))
    return sim.run_until(lambda: sim.status.phase == "Starting")


def stalled_candidate():
    sim = serving(spec(), gpus={"node-1": 4})
    sim.faults["fetch"].add("better")
    return sim.apply(spec("better"))


def checkpoint_in_service():
    return gated_checkpoint(approval="Automatic")


def three_specs(last="best"):
    sim = serving(spec(), spec("better"), gpus={"node-1": 4})
    sim.lengths["best"] = 4.6
    return sim.apply(spec(last))


SUCCESSES = {
    "promote": (lambda: gated(approval="Manual"), "Serving", ["better"]),
    "promote with no spare GPUs": (lambda: gated(gpus=2, approval="Manual"), "Serving", ["better"]),
    "promote to a canary": (lambda: gated(approval="Manual", canary={}), "Canary", None),
    "promote a canary": (lambda: gated(canary={}), "Serving", ["better"]),
    "promote a checkpoint": (lambda: gated_checkpoint(approval="Manual"), "Serving", None),
    "abort": (lambda: gated(approval="Manual"), "RolledBack", ["good"]),
    "abort a canary": (lambda: gated(canary={}), "RolledBack", ["good"]),
    "abort a checkpoint": (lambda: gated_checkpoint(canary={}), "Serving", ["good"]),
    "abort a stalled candidate": (stalled_candidate, "RolledBack", ["good"]),
    "abort a first deployment": (first_deployment, "Failed", []),
    "rollback": (gated, "RolledBack", ["good"]),
    "rollback with no spare GPUs": (lambda: gated(gpus=2), "RolledBack", ["good"]),
    "rollback of a rolled-back spec": (lambda: three_specs("guessed"), "RolledBack", ["good"]),
    "rollback of a checkpoint": (checkpoint_in_service, "RolledBack", ["good"]),
    "restart": (gated, "Serving", ["better"]),
    "restart with no spare GPUs": (lambda: gated(gpus=2), "Serving", ["better"]),
    "restart beside a stalled candidate": (stalled_candidate, "Fetching", ["good"]),
    "restart of a rolled-back spec": (lambda: gated("guessed"), "RolledBack", ["good"]),
}


@pytest.mark.parametrize("title", SUCCESSES)
def test_a_watch_exits_0_once_the_request_has_had_its_whole_effect(dflash, title):
    (make, phase, serves), verb = SUCCESSES[title], title.split()[0]
    sim = make()
    pods = set(sim.pods)
    done = dflash(f"{verb} qwen {WATCH}", answering(sim))
    report = json.loads(done.out)
    assert (done.status, report["accepted"], report["status"]["phase"]) == (0, True, phase), done.err
    assert report["message"] in done.err
    assert serves in (None, sim.serving)
    if verb == "promote" and phase == "Serving":
        assert sim.status.serving_revision == report["revision"]
    if verb == "restart":
        assert pods.isdisjoint(pod.name for pod in sim.pods.values() if pod.gets_traffic)


@pytest.mark.parametrize("verb", ["promote", "abort", "rollback", "restart"])
@pytest.mark.parametrize("flags", ["-o json", WATCH])
def test_the_right_to_patch_is_enough(dflash, verb, flags):
    sim = gated(approval="Manual" if verb in ("promote", "abort") else "Automatic")
    done = dflash(f"{verb} qwen {flags}", answering(sim, only_patch=True))
    assert (done.status, json.loads(done.out)["accepted"]) == (0, True)


def test_status_and_history_never_patch(dflash, api):
    assert [dflash(f"{command} qwen", FORBIDDEN).status for command in ("status", "history")] == [3, 3]
    assert {request.method for request in api.requests} == {"GET"}


def test_a_rollback_goes_to_the_revision_that_a_prefix_names(dflash):
    sim = three_specs()
    done = dflash(f"rollback qwen --to {sim.revision_of('good')[:6]} {WATCH}", answering(sim))
    assert (done.status, json.loads(done.out)["to"], sim.serving) == (0, sim.revision_of("good"), ["good"])


@pytest.mark.parametrize("last", ["best", "good"])
def test_while_nothing_answers_a_request_is_about_the_revision_that_served_last(dflash, last):
    sim = three_specs(last)
    sim.crash(*sim.pods).reconcile()
    assert sim.status.serving_revision is None
    report = json.loads(dflash("rollback qwen -o json", answering(sim)).out)
    assert (report["revision"], report["accepted"]) == (sim.revision_of(last), True)


def test_an_approved_candidate_that_fails_its_trial_exits_1(dflash):
    sim = gated("guessed", gpus=2, approval="Manual")
    done = dflash(f"promote qwen {WATCH}", answering(sim))
    assert (done.status, sim.serving, "was rejected (LowAcceptanceLength)" in done.err) == (1, ["good"], True)


def test_a_rollback_to_a_revision_that_no_longer_starts_exits_1(dflash):
    sim = gated()
    sim.crashes_in_service.add("good")
    done = dflash(f"rollback qwen {WATCH}", answering(sim, seconds=600))
    assert (done.status, f"revision {sim.revision_of('good')} was rejected" in done.err) == (1, True)


@pytest.mark.parametrize(("verb", "revision"), [("rollback", "good"), ("restart", "better")])
def test_an_infrastructure_fault_ends_the_watch_without_a_verdict(dflash, verb, revision):
    sim = gated()
    sim.faults["mount"].add(revision)
    done = dflash(f"{verb} qwen {WATCH}", answering(sim))
    assert (done.status, "is stalled" in done.err) == (3, True)


@pytest.mark.parametrize("flags", ["", "--watch", "-o json"])
def test_the_operators_refusal_is_shown_and_exits_1(dflash, flags):
    done = dflash(f"rollback qwen {flags}", answering(serving(spec())))
    assert (done.status, "refused. A rollback goes to an earlier good revision" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("line", "state", "status", "advice"),
    [
        ("promote qwen", lambda: end_of("good edit"), 1, "edit the spec"),
        ("abort qwen", lambda: end_of("good edit"), 1, "use rollback"),
        ("promote qwen", lambda: body_of(first_deployment()), 1, "skips no check"),
        ("rollback qwen", lambda: body_of(first_deployment()), 1, "use abort"),
        ("restart qwen", lambda: story("good edit")[0], 3, "older than its spec"),
        ("promote qwen --revision {serving}", lambda: end_of("approval"), 1, "is the candidate, and not"),
        ("restart qwen --revision {candidate}", lambda: end_of("approval"), 1, "is in service, and not"),
        ("rollback qwen --to {serving}", lambda: end_of("good edit"), 1, "an earlier one"),
        ("rollback qwen --to 0000000", lambda: end_of("good edit"), 2, "give one of {serving}, "),
        ("abort qwen --revision HEAD", lambda: end_of("approval"), 2, "is not a revision"),
        (
            "abort qwen --revision ab",
            lambda: edited(end_of("approval"), status={"servingRevision": "ab1", "candidateRevision": "ab2"}),
            2,
            "could be ab2 or ab1",
        ),
    ],
)
def test_what_the_status_rules_out_is_refused_with_the_fix_and_never_sent(dflash, api, line, state, status, advice):
    body = state()
    ids = {role: body["status"].get(f"{role}Revision") for role in ("serving", "candidate")}
    done = dflash(line.format_map(ids), body)
    assert (done.status, advice.format_map(ids) in done.err) == (status, True), done.err
    assert "PATCH" not in [request.method for request in api.requests]


def test_a_request_waits_for_an_operator_that_is_away(dflash, monkeypatch):
    monkeypatch.setattr(steering, "ANSWER_SECONDS", 0.05)
    sim = gated(approval="Manual")
    done = dflash("promote qwen", answering(sim, operator_runs=False))
    assert (done.status, "has not answered yet" in done.out) == (0, True)
    assert "to answer the promote request" in dflash("status qwen", body_of(sim)).out
    done = dflash("promote qwen -w --timeout 50ms", answering(sim, operator_runs=False))
    assert (done.status, "before the operator answered" in done.err) == (3, True)
    assert sim.settle().serving == ["better"]


def test_a_suspended_resource_answers_when_it_is_resumed(dflash):
    sim = gated(approval="Manual").apply(spec("better", rollout={"approval": "Manual"}, suspend=True))
    done = dflash("promote qwen", answering(sim))
    assert (done.status, "It is suspended" in done.out) == (0, True)
    assert dflash(f"promote qwen {WATCH}", answering(sim)).status == 3
    assert sim.apply(sim.spec.replace(suspend=False)).serving == ["better"]


def test_a_request_that_was_removed_unanswered_is_not_waited_for(dflash):
    done = dflash("restart qwen --watch", end_of("good edit"))
    assert (done.status, "ask again" in done.err) == (3, True)
