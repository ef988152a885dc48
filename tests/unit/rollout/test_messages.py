"""Messages are for people: they are short, and no decision depends on their wording."""

import re
from dataclasses import replace

import pytest

from dflash_operator.api.status import ConditionType
from dflash_operator.rollout.status.events import transitions
from testbed.simulation import Simulation, followed, serving, spec


def reworded(status):
    conditions = [each.replace(message="Other words.") for each in status.conditions]
    history = [each.replace(message=each.message and "Other words.") for each in status.history]
    return status.replace(conditions=conditions, history=history)


def rollback_and_a_lost_pod(sim):
    sim.spec = spec("guessed")
    yield 40
    sim.pods = {name: replace(pod, terminating=True) for name, pod in sim.pods.items()}
    yield 20


def fetch_that_keeps_failing(sim):
    sim.spec = spec("better")
    sim.faults["fetch"].add("better")
    yield 60


def rejected_checkpoint(sim):
    sim.spec = followed(interval="1m")
    sim.gpus["node-1"] = 4
    yield 20
    sim.push("guessed 1")
    yield 60


def run(story, between_ticks):
    sim, seen = serving(spec()), []
    for ticks in story(sim):
        for _ in range(ticks):
            sim.status = between_ticks(sim.status)
            sim.reconcile()
            sim.advance()
            seen.append((sim.status.phase, [(c.status, c.reason) for c in sim.status.conditions], sim.writes))
    return seen, [event.reason for event in sim.events]


@pytest.mark.parametrize("story", [rollback_and_a_lost_pod, fetch_that_keeps_failing, rejected_checkpoint])
def test_rewording_the_last_status_changes_no_decision_and_no_event(story):
    assert run(story, reworded) == run(story, lambda status: status)


def test_the_ready_message_is_a_few_short_sentences_and_the_evidence_is_in_stalled():
    status = serving(spec(), spec("better")).breach().settle().status
    sentences = re.split(r"(?<=\.) ", status.condition(ConditionType.READY).message)
    assert len(sentences) == 3
    assert max(map(len, sentences)) < 120
    assert status.rejection.evidence
    assert status.rejection.evidence in status.condition(ConditionType.STALLED).message
    assert status.rejection.rolled_back_to == status.serving_revision


def test_a_status_from_before_the_rejection_field_repeats_no_event():
    status = Simulation(spec("guessed")).settle().status
    assert status.rejection
    assert list(transitions(status.replace(rejection=None), status)) == []


def test_a_first_deployment_that_is_refused_does_not_claim_a_rollback():
    sim = serving(spec("bare"))
    assert "Nothing served before it, so the fallback was started" in sim.message
    assert not any("olled back" in event.message or "olling back" in event.message for event in sim.events)


def test_a_crashed_candidates_log_outlives_its_pod_and_stays_text():
    sim = serving(spec("good"))
    sim.spec = spec("hanging")
    sim.run_until(lambda: any(pod.started_at and not pod.serving for pod in sim.pods.values()))
    sim.crash(*sim.pods, log="Loading\nValueError: \x1b[2Jno").settle()
    assert sim.status.history[0].log == "Loading\nValueError: \\x1b[2Jno"
    assert (sim.serving, r"\x1b[2Jno" in sim.message) == (["good"], True)


def test_an_access_mode_that_cannot_change_is_reported():
    sim = serving(spec(), spec(storage={"accessMode": "ReadWriteMany"}))
    assert sim.status.not_in_effect == ["storage.accessMode"]
    assert [event.reason for event in sim.events if event.warning] == ["ClaimUnchanged"]
