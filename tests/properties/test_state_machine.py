"""Random edits, requests, verdicts, crashes and restarts never break the planner's promises. DFLASH_SEEDS runs more."""

import os
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from dflash_operator.api.status import ConditionType, Status
from dflash_operator.rollout.policy.fallbacks import choose_targets
from dflash_operator.rollout.stages import cleanup
from testbed.simulation import LENGTHS, Simulation, followed, spec

SEEDS = range(int(os.environ.get("DFLASH_SEEDS", "20")))
DRAFTERS = ("good", "good", "better", "weaker", "guessed", "bare", "crashing", None)
# Few enough that content comes back, as it does with a new model card or a revert.
CHECKPOINTS = [
    f"{kind} {n}" for kind in ("good", "better", "weaker", "weakest", "guessed", "bare", "crashing") for n in "12"
]
CLUSTERS = ({"a": 2}, {"a": 4}, {"a": 2, "b": 2}, {"a": 2, "b": 2, "c": 2}, {"a": 8})
IMAGES = (None, "vllm/vllm-openai:v0.36.0")
_CANARY = {"canary": {"replicas": 2, "duration": "30s"}}
GATES = ({"approval": "Manual"}, _CANARY, {"approval": "Manual"} | _CANARY)


def client_facing(setup):
    return setup.target.uri, setup.served_model_names, setup.engine.replace(image=None), setup.pod_template


class Run:
    def __init__(self, seed):
        self.random = random.Random(seed)
        storage = {"accessMode": self.random.choice(["ReadWriteOnce", "ReadWriteMany"])}
        self.fields = {"drafter": self.random.choice(DRAFTERS), "storage": storage}
        self.sim = Simulation(spec(**self.fields), gpus=dict(self.random.choice(CLUSTERS)))
        self.sim.draft_costs = self.random.choice([{}, {}, {"weaker": 9}, {"good": 9, "mtp": 9}])
        self.rejected, self.sizes, self.in_service = {}, {}, []
        self.asked = 0  # How often the user has asked to lift a rejection.
        self.interval = None
        self.settings_asked_for = [client_facing(self.sim.world().setup)]

    def disturb(self):
        choose, sim = self.random.choice, self.sim
        match choose(["edit"] * 6 + ["breach"] * 4 + ["retry", "floor", "restart", "wait", "fault"] + ["mishap"] * 3):
            case "edit":
                trial = self.fields.get("trial")
                self.fields |= choose(
                    [
                        {"drafter": choose(DRAFTERS)},
                        {"drafter": choose(DRAFTERS)},
                        {"replicas": choose([0, 1, 1, 2, 3])},
                        {"target": {"uri": choose(["acme/target", "acme/with-mtp"])}},
                        {"servedModelNames": [choose("ab")], "drafter": choose(DRAFTERS)},
                        {"engine": {"apiKeySecretRef": {"name": choose("ab"), "key": "key"}, "image": choose(IMAGES)}},
                        {"suspend": choose([True, False])},
                        {"trial": {"baseline": choose(["Auto", "Always", "Always"])}, "drafter": choose(DRAFTERS)},
                        {
                            "rollout": {
                                "strategy": choose(["Auto", "Surge", "Replace"]),
                                "revisionHistoryLimit": choose([0, 5]),
                            }
                        },
                    ]
                )
                self.asked += self.fields.get("trial") != trial
                sim.prompts = choose([sim.prompts] * 3 + ["a", "b"])
                self.in_service.clear()
            case "floor":
                self.fields["guard"] = {"minAcceptanceLength": choose([1.5, 2, 3.5]), "patience": "20s"}
                self.fields["guard"]["confirmation"] = choose(["0s", "20s"])
                self.asked += 1
                self.in_service.clear()
            case "retry":
                self.asked += 1
                sim.retry = str(self.asked)
                self.in_service.clear()
            case "breach":
                sim.breach()
                self.in_service.clear()
            case "mishap" if sim.pods:
                self.strike(choose(list(sim.pods.values())))
                self.in_service.clear()
            case "restart":
                sim.readings, sim.status = {}, Status()
            case "fault":
                sim.faults[choose(list(sim.faults))].add(choose(["good", "better", "mtp", "none"]))
            case "wait":
                sim.now += timedelta(hours=2)
        self.apply()

    def strike(self, pod):
        sim = self.sim
        match self.random.choice(["delete", "hang", "crash", "damage", "cordon"]):
            case "delete":
                sim.pods[pod.name] = replace(pod, terminating=True)
            case "hang":
                sim.hang(pod.name)
            case "crash":
                sim.crashes_in_service.add(pod.name)
            case "damage":
                sim.damaged |= sim.made[pod.revision].record.folders
            case "cordon" if pod.node:
                sim.cordoned.add(pod.node)

    def apply(self):
        self.sim.spec = followed(interval=self.interval, **self.fields)
        self.settings_asked_for.append(client_facing(self.sim.world().setup))

    def tick(self):
        self.sim.reconcile(survive=lambda: self.random.random() < 0.85)
        self.check()
        self.sim.advance(happens=lambda: self.random.random() < 0.7)
        self.check()

    def check(self):
        sim = self.sim
        assert {pod.revision for pod in sim.pods.values() if pod.serving} <= sim.passed, "an untried pod serves"
        assert not any(pod.serving and sim.made[pod.revision].record.baseline_of for pod in sim.pods.values())

        for revision in sim.revisions.values():
            if revision.state.rejection and revision.state.rejection.stage.is_requested:
                self.rejected.pop(revision.id, None)  # It returns if it is needed to fall back to.
            elif revision.state.rejection:
                self.rejected.setdefault(revision.id, self.asked - sim.world().retry_is_pending)
            elif revision.id in self.rejected:
                assert self.asked > self.rejected.pop(revision.id), "a rejection was lifted unasked"
        assert self.rejected.keys() <= sim.revisions.keys(), "a rejection was forgotten"
        for revision_id in self.rejected.keys() & sim.sets.keys():
            assert sim.sets[revision_id].replicas <= self.sizes.get(revision_id, 0), "a rejected revision came back"
        self.sizes = {revision_id: each.replicas for revision_id, each in sim.sets.items()}

        promoted = sim.world().promoted
        if promoted and self.in_service[-1:] != [promoted[0].id]:
            # A rollback that was under way may finish before the user's candidate takes over again.
            assert self.in_service.count(promoted[0].id) < 2, "it flaps"
            self.in_service.append(promoted[0].id)
        self.check_client_facing_settings()
        assert not sim.unchecked_stops, "the last pod that answers was stopped for an unchecked replacement"

    def check_client_facing_settings(self):
        """The settings in service only move forward through those that the user has asked for."""
        if promoted := self.sim.world().promoted:
            settings = client_facing(promoted[0].record.setup)
            assert settings in self.settings_asked_for, "an automatic action changed a client-facing setting"
            del self.settings_asked_for[: self.settings_asked_for.index(settings)]

    def settle(self):
        return self.sim.settle(self.check)

    def check_settled(self):
        for struck in (*self.sim.faults.values(), self.sim.cordoned, self.sim.crashes_in_service):
            struck.clear()
        self.fields.pop("suspend", None)
        self.apply()
        sim = self.settle()
        status, replicas = sim.status, sim.spec.replicas
        assert status.holds(ConditionType.READY) != status.holds(ConditionType.STALLED), sim.message
        assert not self.rejected.keys() & {pod.revision for pod in sim.pods.values()}, "a rejected revision runs"
        assert not sim.world().baselines, "a baseline was left behind"
        room = (
            sum(sim.gpus.values()) // 2
            if sim.claims and sim.claims["qwen-models"].shared
            else max(sim.gpus.values()) // 2
        )
        was_aborted = status.phase == "Failed" and sim.condition(ConditionType.STALLED) == "Aborted"
        assert len(sim.serving) == (0 if was_aborted and not sim.world().promoted else min(replicas, room)), sim.message


class SteeredRun(Run):
    """Rollouts have gates, and people send requests, some of them late or about the wrong revision."""

    def __init__(self, seed):
        super().__init__(seed)
        self.sim.gpus = dict(self.random.choice([*CLUSTERS, {"a": 4}, {"a": 6}, {"a": 8}]))
        self.gates = self.random.choice(GATES)
        self.approved, self.with_traffic, self.answers = set(), set(), {}
        self.apply()

    def disturb(self):
        choose, sim = self.random.choice, self.sim
        match choose(["usual"] * 3 + ["roll out"] * 3 + ["request"] * 5 + ["compare"] * 2):
            case "usual":
                super().disturb()
            case "roll out":
                self.fields["drafter"] = choose(["good", "better", "weaker"])
                self.fields["speculation"] = {"extraOptions": {"variant": choose("abc")}}
                self.apply()
            case "compare":
                sim.compare(choose([3, 4, 4]))
            case "request":
                revision, to = (choose([None, None, choose([None, *sim.revisions])]) for _ in range(2))
                self.ask(choose(["promote", "promote", "abort", "rollback", "restart"]), revision, to)
        self.in_service.clear()

    def ask(self, verb, revision=None, to=None):
        self.sim.ask(verb, revision, to)
        self.approved |= {each.revision for each in self.sim.world().resource.requests if each.verb == "promote"}

    def apply(self):
        self.fields["rollout"] = self.fields.get("rollout", {}) | self.gates
        super().apply()

    def check(self):
        super().check()
        world = self.sim.world()
        for revision in world.revisions:
            for answer in revision.state.requests:
                assert self.answers.setdefault((answer.request, answer.value), answer) == answer, "answered twice"
            if (rejection := revision.state.rejection) and rejection.reason in ("Aborted", "RollbackRequested"):
                assert any(value.startswith(revision.id) for _, value in self.answers), "a request hit another revision"
        candidate, stable = (targets := choose_targets(world)).candidate, targets.stable
        with_traffic = {pod.revision for pod in world.pods if pod.serving}
        if "approval" in self.gates and candidate and stable and world.promoted:
            assert candidate.id not in with_traffic - self.with_traffic - self.approved, "it got traffic unapproved"
        self.with_traffic = with_traffic

    def settle(self):
        """Let the candidate through each gate that it comes to."""
        for _ in range(10):
            if super().settle().status.phase not in ("AwaitingApproval", "Canary"):
                break
            self.ask("promote")
        assert len(self.sim.status.requests or ()) == len(self.sim.annotations), "a request has no answer"
        assert not self.sim.world().gated
        return self.sim


class FollowingRun(Run):
    """A trainer pushes while all of the above goes on."""

    def disturb(self):
        choose, sim = self.random.choice, self.sim
        self.interval = choose(["3m"] * 7 + [None])
        sim.hub_is_down = self.random.random() < 0.1
        if self.random.random() < 0.6:
            sim.push(choose(CHECKPOINTS), f"acme/{self.fields['drafter']}", whole=self.random.random() < 0.85)
            sim.now += timedelta(minutes=3)
            self.in_service.clear()
        if self.random.random() < 0.5:
            super().disturb()
        self.apply()

    def check_settled(self):
        self.sim.hub_is_down = False
        self.sim.run_for(self.check, minutes=1)
        super().check_settled()


class SteeredFollowingRun(SteeredRun, FollowingRun):
    pass


RUNS = {Run: SEEDS, SteeredRun: SEEDS[::2], FollowingRun: SEEDS[: len(SEEDS) // 5], SteeredFollowingRun: SEEDS[::5]}


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 8])
def test_left_to_itself_following_costs_no_pod_and_no_quality(seed, monkeypatch):
    monkeypatch.setattr(cleanup, "_REJECTIONS_KEPT", 1)
    chance = random.Random(seed)
    replicas, gpus = chance.choice([(1, {"a": 2}), (1, {"a": 4}), (2, {"a": 4}), (2, {"a": 2, "b": 2, "c": 2})])
    rollout = {"strategy": chance.choice(["Auto", "Surge"]), "revisionHistoryLimit": chance.choice([0, 2])}
    wanted = followed(interval="1m", replicas=replicas, rollout=rollout, storage={"accessMode": "ReadWriteMany"})
    sim, verdicts = Simulation(wanted, gpus=gpus).settle(), {}
    for _ in range(600):
        if chance.random() < 0.04:
            sim.push(chance.choice(CHECKPOINTS), whole=chance.random() < 0.85)
            sim.hub_is_down = chance.random() < 0.15
        if chance.random() < 0.02:
            sim.status = Status()
        sim.reconcile(survive=lambda: chance.random() < 0.85)
        sim.advance(happens=lambda: chance.random() < 0.7)

        assert len(sim.serving) >= replicas, "following stopped a serving pod"
        assert sim.status.phase in (None, "Serving", "Promoting", "Starting"), sim.message
        assert not sim.status.holds(ConditionType.STALLED), sim.message
        checked = {revision.record.drafter.commit for revision in sim.world().revisions}
        assert checked.isdisjoint(sim.unfinished), "a half-written checkpoint was judged"
        assert min(LENGTHS[kind] for kind in sim.serving) >= 0.75 * LENGTHS["good"]
        assert max(len(sim.revisions), len(sim.store), len(sim.jobs) // 2) <= 9
        for revision in sim.world().revisions:
            content, state = revision.record.drafter.content, revision.state
            assert verdicts.get(content, state.rejection) == state.rejection, "a rejected checkpoint came back"
            verdicts |= {content: state.rejection} if state.rejection else {}


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind, seeds in RUNS.items() for seed in seeds])
def test_the_planner_keeps_its_promises(kind, seed):
    run = kind(seed)
    for _ in range(5):
        for _ in range(4):
            run.disturb()
            for _ in range(run.random.choice([0, 2, 6, 15, 30, 90])):
                run.tick()
        run.check_settled()
