"""What users write under `spec`. The docstrings are what `kubectl explain` shows.

A field that affects the engine defaults to None, so that the CRD gives it no default: a changed default would
appear on stored objects and restart their engines.
"""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from dflash_operator.api.engine import Ability as Ability
from dflash_operator.api.engine import AbilityName as AbilityName
from dflash_operator.api.engine import Engine as Engine
from dflash_operator.api.engine import EngineName as EngineName
from dflash_operator.api.engine import EnvSource as EnvSource
from dflash_operator.api.engine import EnvVar as EnvVar
from dflash_operator.api.gpu import Gpu as Gpu
from dflash_operator.api.jobs import JobSettings
from dflash_operator.api.model import Json, Rule, UserModel
from dflash_operator.api.owned_arguments import EXTRA_OPTIONS_SCHEMA, OWNED_OPTION_RULES
from dflash_operator.api.pod_template import PodTemplate
from dflash_operator.api.resources import Resources as Resources
from dflash_operator.api.service import ServiceSettings
from dflash_operator.api.source import Drafter as Drafter
from dflash_operator.api.source import ModelSource as ModelSource
from dflash_operator.api.values import (
    NO_PARENT_FOLDER,
    Duration,
    Interval,
    ObjectName,
    StorageSize,
    at_least,
    matching,
)
from dflash_operator.api.values import KeyRef as KeyRef

Method = Literal["dflash", "eagle3", "mtp", "ngram", "none"]
FallbackMethod = Literal["eagle3", "mtp", "ngram", "none"]
METHODS_WITH_A_DRAFTER = ("dflash", "eagle3")
Strategy = Literal["Auto", "Surge", "Replace"]

MOST_LEVELS = 6
# Each stream takes a file descriptor, of which a process often has 1,024.
MOST_STREAMS = 512
MOST_REPLY_TOKENS = 16384


_ExtraOptions = Annotated[Json, WithJsonSchema(EXTRA_OPTIONS_SCHEMA), *OWNED_OPTION_RULES]
_ModelName = Annotated[
    str, Field(max_length=255), matching(r"[^-\s][^\n]*", "write a name that does not start with '-' or a space")
]
_ABSOLUTE = matching(r"/+[^/].*", "write a folder's absolute path, such as /var/lib/models")
_HostPath = Annotated[str, Field(max_length=1024), NO_PARENT_FOLDER, _ABSOLUTE]
_TokenCount = Annotated[int, at_least(1, "write 1 or more; to turn speculation off, write method: none")]
_AboveZero = Annotated[float, Rule("write a number above 0, or leave the field out", "self > 0.0", lambda n: n > 0)]
_Fraction = Annotated[
    float, Rule("write a fraction from 0 to 1: 10 % is 0.1", "self >= 0.0 && self <= 1.0", lambda n: 0 <= n <= 1)
]


class Fallback(UserModel):
    method: FallbackMethod = Field(examples=["none"])
    """eagle3, mtp, ngram or none."""
    num_speculative_tokens: _TokenCount | None = None
    """Tokens proposed at each step. By default 3 for eagle3 and mtp, and 4 for ngram."""
    drafter: ModelSource | None = None
    """The drafter of an eagle3 fallback. Changing it makes a new revision, which checks and fetches it."""

    rules = (
        Rule(
            "a fallback has a drafter if its method is eagle3, and only then: write {method: eagle3, drafter: {uri:"
            " hf://org/repo}}",
            "!has(self.method) || has(self.drafter) == (self.method == 'eagle3')",
            lambda fallback: (fallback.drafter is not None) == (fallback.method == "eagle3"),
        ),
    )


_Fallbacks = Annotated[
    list[Fallback],
    Field(max_length=8),
    Rule(
        "keep one eagle3 fallback",
        "self.filter(each, has(each.drafter)).size() <= 1",
        lambda fallbacks: sum(each.drafter is not None for each in fallbacks) <= 1,
    ),
]


class ScheduleEntry(UserModel):
    up_to: Annotated[int, at_least(1, "write 1 or more, or leave the field out of the last entry")] | None = None
    """The most requests in a batch for which this entry holds. The last entry has none, and holds for all the rest."""
    tokens: Annotated[int, at_least(0, "write 0 or more")] = Field(examples=["3"])
    """Tokens proposed at each step; 0 for none."""


def _rises_to_an_open_end(entries: list[ScheduleEntry]) -> bool:
    limits = [entry.up_to for entry in entries if entry.up_to]
    return len(limits) == len(entries) - 1 and entries[-1].up_to is None and limits == sorted(set(limits))


_Schedule = Annotated[
    list[ScheduleEntry],
    Field(max_length=8),
    Rule(
        "give each entry but the last a higher upTo than the one before, and the last none: write [{upTo: 4, tokens:"
        " 15}, {upTo: 16, tokens: 3}, {tokens: 0}]",
        "self.exists_one(each, !has(each.upTo)) && !has(self[self.size() - 1].upTo)"
        " && [0, 1, 2, 3, 4, 5].all(n, n + 2 >= self.size() || self[n].upTo < self[n + 1].upTo)",
        _rises_to_an_open_end,
    ),
    Rule(
        "write 1 or more tokens in the first entry; to turn speculation off, write method: none",
        "self.size() == 0 || !has(self[0].tokens) || self[0].tokens > 0",
        lambda entries: entries[0].tokens > 0,
    ),
]


class Speculation(UserModel):
    method: Method | None = None
    """dflash, eagle3, mtp, ngram or none. By default the drafter's own method, or none if there is no drafter."""
    num_speculative_tokens: _TokenCount | None = None
    """Tokens proposed at each step. By default the block size less one for dflash, 3 for eagle3 and mtp, and 4 for
    ngram; with tokensByConcurrency, its highest count."""
    tokens_by_concurrency: _Schedule | None = None
    """Fewer tokens, or none, as the batch grows, such as [{upTo: 4, tokens: 15}, {upTo: 16, tokens: 3}, {tokens: 0}].
    It needs vLLM 0.24 or later, and fallbacks get none. Unset by default."""
    extra_options: _ExtraOptions | None = None
    """More speculative options, such as those of a patched image: keys of vLLM's --speculative-config, or SGLang's
    --speculative-KEY arguments. Those that the operator owns are refused, and fallbacks get none."""
    fallbacks: _Fallbacks | None = None
    """The fallback chain: what to serve, in order, when no drafter is good. By default mtp, then none. Any that
    preflight refuses is skipped. The last keeps running even if it fails, because nothing could replace it."""

    rules = (
        Rule(
            "remove numSpeculativeTokens: it is under the highest count of tokensByConcurrency, which is its default",
            "!has(self.numSpeculativeTokens) || !has(self.tokensByConcurrency)"
            " || self.tokensByConcurrency.all(each, !has(each.tokens) || each.tokens <= self.numSpeculativeTokens)",
            lambda chosen: all(
                each.tokens <= (chosen.num_speculative_tokens or each.tokens)
                for each in chosen.tokens_by_concurrency or ()
            ),
        ),
    )

    @property
    def fallback_drafter(self) -> ModelSource | None:
        return next((each.drafter for each in self.fallbacks or () if each.drafter), None)


class Storage(UserModel):
    size: StorageSize | None = None
    """Size of the claim that the operator makes. By default it has room for two versions of the models."""
    storage_class_name: ObjectName | None = None
    """Class of that claim; the cluster's default if unset. Read only when the claim is made."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """ReadWriteOnce, the default, keeps every pod on one node. Read only when the claim is made."""
    retain_policy: Literal["Retain", "Delete"] | None = None
    """Whether that claim outlives the resource; Retain by default."""
    claim_name: ObjectName | None = None
    """An existing claim to use instead, for this resource alone."""
    host_path: _HostPath | None = None
    """A folder on the node to use instead; needs site.allowHostPath. Each node gets its own copy of the models."""

    rules = (
        Rule(
            "keep one kind of storage: claimName, or hostPath, or a claim that the operator makes"
            " (size, storageClassName, accessMode, retainPolicy)",
            "[has(self.claimName), has(self.hostPath), has(self.size) || has(self.storageClassName)"
            " || has(self.accessMode) || has(self.retainPolicy)].filter(chosen, chosen).size() <= 1",
            lambda storage: storage._kinds_chosen() <= 1,
        ),
    )

    def _kinds_chosen(self) -> int:
        own_claim = self.size or self.storage_class_name or self.access_mode or self.retain_policy
        return sum(map(bool, (self.claim_name, self.host_path, own_claim)))


class Guard(UserModel):
    min_acceptance_rate: _Fraction | None = None
    """Minimum share of drafted tokens that are accepted, from 0 to 1. Unset by default."""
    min_acceptance_length: Annotated[
        float,
        Rule(
            "write 1 or more, such as 1.5: a length is 1 + accepted tokens per draft. For a fraction, use"
            " minAcceptanceRate",
            "self >= 1.0",
            lambda length: length >= 1,
        ),
    ] = 1.5
    """Minimum of 1 + accepted tokens per draft, which is comparable across block sizes. Every threshold applies."""
    min_speedup: _AboveZero | None = None
    """Minimum of status.speedup in live traffic: 1 allows no slowdown. After a shortfall that lasts for patience, a
    fallback takes over. Unset by default: the speed-up is then only reported."""
    probation: Duration = "1h"
    """For this long after promotion, a lasting breach is blamed on the new revision, and not on the traffic."""
    confirmation: Duration = "2m"
    """How long a breach may last within probation, unless the repeated trial fails first. 0s acts at once."""
    patience: Duration = "10m"
    """How long a breach may last after probation, when the trial prompts still pass, before a fallback takes over."""
    retry_after: Interval | None = None
    """When to try a revision again that was rolled back although its trial prompts still passed. The wait doubles
    with each failed try. Unset by default: the rollback then stands until an edit or a retry."""
    mode: Literal["Enforce", "Observe"] = "Enforce"
    """Observe reports a breach, a crash or a hang in service but never acts on it. Trials are still enforced."""


def _from_1_to(most: int) -> Rule:
    return Rule(f"write a number from 1 to {most}", f"self >= 1 && self <= {most}", lambda n: 1 <= n <= most)


_Levels = Annotated[
    list[Annotated[int, _from_1_to(MOST_STREAMS)]],
    Field(max_length=MOST_LEVELS),
    Rule("write at least one level, such as [1, 8]", "self.size() > 0", bool),
]


class Trial(UserModel):
    prompts_config_map_ref: KeyRef | None = None
    """A ConfigMap key with one prompt a line, as text or as JSON Lines of OpenAI requests. By default, built-in chat,
    code and maths prompts."""
    max_tokens: Annotated[int, _from_1_to(MOST_REPLY_TOKENS)] = 128
    """The longest reply. Raise it for a reasoning model; the trial takes that much longer."""
    concurrency: _Levels = [1, 8]
    """The numbers of requests in flight at which speed is measured; [1, 8] by default. engine.maxNumSeqs caps them."""
    baseline: Literal["Auto", "Always", "Never"] = "Auto"
    """When to measure the same setup with no speculation, to reject a revision that is slower. Auto does so if it
    causes no outage. Always may prolong one. Never compares nothing. A measured baseline is reused."""
    rescore: bool = True
    """Check replies against the target's own probabilities. Turn it off if that makes the engine run out of memory."""
    max_relative_drop: _Fraction = 0.25
    """The share by which acceptance length may fall below the best for the same target, prompts and drafting setup."""
    min_tokens_per_second: _AboveZero | None = None
    """Minimum speed of a single stream. Unset by default."""
    min_speedup: _AboveZero | None = None
    """Minimum ratio of this trial's speed to the serving revision's, or to the baseline's if none serves: 1 allows no
    slowdown. Unset by default."""

    def levels(self, max_num_seqs: int | None) -> tuple[int, ...]:
        return tuple(sorted({min(level, max_num_seqs or level) for level in self.concurrency}))


class Canary(UserModel):
    replicas: Annotated[int, at_least(1, "write 1 or more, or remove canary")] = 1
    """The candidate's pods, beside those of the stable revision. spec.replicas caps them."""
    duration: Duration = "15m"
    """How long the two are compared. With too little traffic to tell them apart, it takes longer."""


class Rollout(UserModel):
    strategy: Strategy = "Auto"
    """What to do when no GPUs are spare. Replace stops an old pod at once, Auto does so after surgeTimeout, and Surge
    waits for GPUs. A rollback treats Surge as Auto."""
    start_timeout: Duration = "30m"
    """How long a started engine may take to become ready before it is rejected."""
    surge_timeout: Duration = "2m"
    """How long Auto waits for spare GPUs, such as those of a node that is being added."""
    revision_history_limit: Annotated[int, at_least(0, "write 0 or more")] = 5
    """How many old revisions to keep, with their models, besides those in use and the one to roll back to."""
    approval: Literal["Automatic", "Manual"] = "Automatic"
    """Manual makes a candidate wait for kubectl dflash promote: after its trial, or with no spare GPUs, before an old
    pod is stopped. A first deployment and a rollback never wait."""
    canary: Canary | None = None
    """After its trial and approval, a candidate shares the Service with the stable revision, and is rejected if it does
    worse on the same traffic. It is skipped where both cannot run at once. Unset by default."""


class Spec(UserModel):
    target: ModelSource = Field(examples=["{uri: hf://org/repo}"])
    """The model that answers."""
    drafter: Drafter | None = None
    """The DFlash or EAGLE3 drafter that proposes tokens for the target."""
    hf_token_secret_ref: KeyRef | None = None
    """The Secret with a Hugging Face token, for gated and private repos. The engine never gets it."""
    served_model_names: Annotated[list[_ModelName], Field(max_length=16)] | None = None
    """The model names that clients use; the target's repo id by default."""
    replicas: Annotated[int, at_least(0, "write 0 or more")] = 1
    """Engine pods. 0 frees the GPUs, but still checks and fetches the models."""
    speculation: Speculation = Speculation()
    """How to speculate."""
    engine: Engine = Engine()
    """The inference server."""
    gpu: Gpu = Gpu()
    """The GPUs of each engine pod."""
    storage: Storage = Storage()
    """Where the fetched models are kept; by default in a claim that the operator makes and sizes."""
    guard: Guard = Guard()
    """The acceptance that a drafter must reach, in its trial and for as long as it serves."""
    trial: Trial = Trial()
    """How a new revision is tried before it gets traffic."""
    rollout: Rollout = Rollout()
    """How one revision takes over from another."""
    service: ServiceSettings | None = None
    """Settings of the Service that clients call. They make no new revision."""
    suspend: bool = False
    """Stop the operator from changing anything, once it has replaced a pod that it stopped. Serving and metrics
    continue."""
    pod_template: PodTemplate | None = None
    """Merged over the engine pod. It cannot set the operator's labels, the command or the store's mounts."""
    jobs: JobSettings | None = None
    """Settings of the Jobs that check, fetch and try a revision, over those in site.jobs. They make no new revision."""

    rules = (
        Rule(
            "methods dflash and eagle3 need a drafter: write drafter: {uri: hf://org/repo}, or speculation.method:"
            " none",
            "has(self.drafter) || !has(self.speculation) || !has(self.speculation.method)"
            f" || !(self.speculation.method in {list(METHODS_WITH_A_DRAFTER)})",
            lambda spec: spec.drafter is not None or spec.speculation.method not in METHODS_WITH_A_DRAFTER,
        ),
    )
