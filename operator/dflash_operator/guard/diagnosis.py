"""Turns low acceptance into an explanation: its shape, what changed, and the likely causes in order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dflash_operator.api.reports import Acceptance

_MOST_DIFFERENCES = 8
_MOST_CAUSES = 3
_MOST_POSITIONS = 16
# Broken configs and engines give lengths up to this; a sound drafter on hard traffic stays above it.
_COLLAPSED_LENGTH = 1.5


@dataclass(frozen=True)
class Difference:
    key: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        return f"{self.key} is {self.after or 'unset'} (was {self.before or 'unset'})"


@dataclass(frozen=True)
class Symptoms:
    acceptance: Acceptance
    passed_trial: bool
    last_good: str | None = None
    config_changes: Sequence[Difference] = ()
    spec_changes: Sequence[Difference] = ()

    @property
    def collapsed(self) -> bool:
        return self.acceptance.length <= _COLLAPSED_LENGTH

    def changed(self, *words: str) -> bool:
        return any(word in change.key for change in (*self.config_changes, *self.spec_changes) for word in words)


_CAUSES: tuple[tuple[Callable[[Symptoms], bool], str], ...] = (
    (lambda s: s.passed_trial, "live traffic is unlike what the drafter was trained on (language, topic or length)"),
    (lambda s: s.changed("mask_token_id"), "mask_token_id is not the one that the drafter was trained with"),
    (
        lambda s: s.changed("layer_ids"),
        "target_layer_ids are not the layers that the drafter was trained on (being off by one costs little)",
    ),
    (lambda s: s.changed("rope_", "rotary"), "the RoPE settings are not those that the drafter was trained with"),
    (lambda s: s.changed("layer_types", "window"), "the sliding layers are not those of the drafter's training"),
    (lambda s: s.changed("target."), "the drafter was trained for another target"),
    (lambda s: s.changed("engine."), "the engine's version or arguments do not suit this drafter"),
    (lambda s: s.changed("drafter.uri", "drafter.commit"), "the new drafter is weaker, or is for another target"),
    (
        lambda s: s.passed_trial and s.collapsed,
        "long prompts meet an engine fault (sliding windows ignored, or prefix caching on a hybrid target)",
    ),
    (
        lambda s: s.collapsed and not s.passed_trial and not s.config_changes,
        "config.json does not match the weights (mask_token_id, target_layer_ids, rope_theta), or the drafter is for"
        " another target",
    ),
    (lambda s: not s.collapsed, "the drafter works, and the floor is too high for these prompts"),
)


def explain(symptoms: Symptoms) -> str:
    causes = [cause for applies, cause in _CAUSES if applies(symptoms)][:_MOST_CAUSES]
    sentences = [
        describe_positions(symptoms.acceptance),
        describe_changes(symptoms.last_good, symptoms.config_changes, symptoms.spec_changes),
        "Likely causes: " + "; ".join(f"({rank}) {cause}" for rank, cause in enumerate(causes, 1)) + ".",
    ]
    return " ".join(filter(None, sentences))


def describe_positions(acceptance: Acceptance) -> str:
    shares = [f"{share:.0%}" for share in acceptance.per_position[:_MOST_POSITIONS]]
    return f"Accepted by position: {' '.join(shares)}." if shares else ""


def describe_changes(last_good: str | None, config: Sequence[Difference], spec: Sequence[Difference]) -> str:
    changes = [f"config.json {change}" for change in config] + [str(change) for change in spec]
    if not (last_good and changes):
        return ""
    if (hidden := len(changes) - _MOST_DIFFERENCES) > 0:
        changes[_MOST_DIFFERENCES:] = [f"and {hidden} more"]
    return f"Against the last good revision {last_good}: {'; '.join(changes)}."


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[Difference]:
    keys = sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
    return [Difference(key, before.get(key), after.get(key)) for key in keys]
