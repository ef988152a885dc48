"""Config against tensors"""

import re
from collections.abc import Iterator, Mapping

from dflash_operator.api.reasons import MTP_MISSING
from dflash_operator.methods import mtp
from dflash_operator.models.body import Expected
from dflash_operator.models.drafter import DrafterModel
from dflash_operator.models.drafter_tensors import optional_tensors, required_tensors
from dflash_operator.models.safetensors import Tensor
from dflash_operator.models.target import Target
from dflash_operator.preflight.facts import Facts
from dflash_operator.preflight.rule import MOST_NAMED, Found, drafter_rule, rule, shown, some

_SAME_RUN = "Take config.json and the weights from the same commit or training run."
_FUSED = {
    "q_proj": "qkv_proj",
    "k_proj": "qkv_proj",
    "v_proj": "qkv_proj",
    "gate_proj": "gate_up_proj",
    "up_proj": "gate_up_proj",
}
_UNPACKED = ("BF16", "F16", "F32", "F64", "F8_E4M3", "F8_E5M2")
# Those that an engine skips, or loads when a key asks for them.
_HARMLESS = re.compile(r"rotary_emb|^mask_embedding|sink|(qkv|gate_up)_proj|^(input|fc)_norm|[.](hidden|q|k)_norm[.]")
_OF_THE_STRUCTURE = re.compile(r"^(candidate_selector|markov_head)[.]|_conv[.]|_proj[.]bias$")


@rule("TensorMissing", "error")
def tensor_missing(facts: Facts) -> Found:
    """The weights lack a tensor that the config calls for. For a drafter, engines raise no error."""
    for role, model in facts.models():
        tensors, expected = model.tensors or {}, _required(model)
        modules = {name.rpartition(".")[0] for name in tensors}
        if missing := [name for name in expected if not _is_there(name, tensors, modules, model.is_quantized)]:
            yield (
                f"The {role}'s weights lack {len(missing)} of the tensors that its config calls for:"
                f" {_some_tensors(model, missing)}.{_why_expected(model, missing, tensors)}",
                _SAME_RUN,
            )


def _some_tensors(model: Target | DrafterModel, names: list[str]) -> str:
    return some([model.spelt(name) for name in names[:MOST_NAMED]] + names[MOST_NAMED:])


def _is_there(name: str, tensors: Mapping[str, Tensor], modules: set[str], is_quantized: bool) -> bool:
    """Whether the tensor exists: under its own name, fused with others, or as a quantizer's renamed parts."""
    fused = ".".join(_FUSED.get(part, part) for part in name.split("."))
    if name in tensors or fused in tensors:
        return True
    return is_quantized and name.endswith(".weight") and name.removesuffix(".weight") in modules


def _why_expected(model: Target | DrafterModel, missing: list[str], tensors: Mapping[str, Tensor]) -> str:
    layers = {found[1] for name in tensors if (found := re.match(r"layers[.]([0-9]+)[.]", name))}
    reasons = []
    if len(layers) < (model.body.layers or 0):
        reasons.append(f" They have {len(layers)} layers, and num_hidden_layers is {model.body.layers}.")
    if isinstance(model, DrafterModel) and {"d2t", "lm_head.weight"} & set(missing):
        reasons.append(f" A reduced vocabulary (draft_vocab_size {model.draft_vocab_size}) needs lm_head and d2t.")
    if isinstance(model, Target) and "lm_head.weight" in missing:
        reasons.append(" Without tie_word_embeddings, it needs an lm_head.")
    if any(name.endswith(".bias") for name in missing):
        reasons.append(" attention_bias asks for biases.")
    return "".join(reasons)


@rule("TensorShapeMismatch", "error")
def tensor_shape_mismatch(facts: Facts) -> Found:
    """A tensor has another shape than the config gives it."""
    for role, model in facts.models():
        # One wrong key spoils many tensors: report them together, and the simplest cause first.
        by_keys: dict[tuple[str, ...], list[tuple[str, Tensor, Expected]]] = {}
        for name, tensor, expected in _misshapen(model):
            by_keys.setdefault(expected.keys, []).append((name, tensor, expected))
        reported: list[set[str]] = []
        for keys, ((name, tensor, expected), *others) in sorted(by_keys.items(), key=lambda group: len(group[0])):
            if not any(cause <= set(keys) for cause in reported):
                reported.append(set(keys))
                likewise = f" {len(others)} more have the same problem." if others else ""
                yield (
                    f"The {role}'s {model.spelt(name)} is {shown(tensor.shape)}, but its config gives"
                    f" {shown(expected.shape)}, from {', '.join(keys)}.{likewise}",
                    _SAME_RUN,
                )


def _misshapen(model: Target | DrafterModel) -> Iterator[tuple[str, Tensor, Expected]]:
    expected = _required(model)
    if expected and isinstance(model, DrafterModel):
        expected |= optional_tensors(model)
    tensors = model.tensors or {}
    for name, wanted in expected.items():
        tensor = tensors.get(name)
        # Some quantizers pack several values into one element, and not all of them say so in config.json.
        is_packed = tensor and len(wanted.shape) > 1 and tensor.dtype not in _UNPACKED
        if tensor and not is_packed and tensor.shape != wanted.shape:
            yield name, tensor, wanted


@drafter_rule("CaptureCountMismatch", "error")
def capture_count_mismatch(facts: Facts, drafter: DrafterModel) -> Found:
    """The number of layer ids is not the number of hidden states that the drafter's weights take."""
    stated, trained = drafter.captures, drafter.captures_in_weights
    if drafter.kind and stated and trained and stated != trained:
        ids = shown(drafter.layer_ids) if drafter.layer_ids else "unset"
        yield (
            f"The drafter's {drafter.layer_ids_key} is {ids}, which gives {stated} hidden states, but its fc.weight"
            f" takes {trained}.",
            f"Write the {trained} layer ids that it was trained with.",
        )


@drafter_rule("TensorsLeftOut", "error")
def tensors_left_out(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter's weights have layers or parts that its config leaves out."""
    if left_out := [name for name in _unexpected(drafter) if _is_of_the_structure(drafter, name)]:
        kind = drafter.kind_of_weights
        are = f" They are {kind.value} weights." if kind and kind is not drafter.kind else ""
        yield (
            f"The drafter's weights hold tensors for which its config ({drafter.declared_as}, num_hidden_layers"
            f" {drafter.body.layers}, attention_bias {shown(drafter.body.attention_bias)}) has no place:"
            f" {some(left_out)}.{are}",
            _SAME_RUN,
        )


@drafter_rule("TensorUnknown", "warning")
def tensor_unknown(facts: Facts, drafter: DrafterModel) -> Found:
    """The drafter's weights have a tensor that its kind does not usually have."""
    unknown = [name for name in _unexpected(drafter) if not _is_of_the_structure(drafter, name)]
    if drafter.kind and not drafter.is_quantized and (unknown := [n for n in unknown if not _HARMLESS.search(n)]):
        yield (
            f"The drafter's weights hold tensors that {drafter.kind.value} does not have: {some(unknown)}.",
            "If the engine refuses them or drafts badly, export the drafter again for this engine.",
        )


def _unexpected(drafter: DrafterModel) -> list[str]:
    expected = _required(drafter)
    optional = optional_tensors(drafter)
    usual = drafter.design.may_have if drafter.design else None
    others = (name for name in drafter.tensors or () if expected and name not in expected and name not in optional)
    return [name for name in others if _is_past_the_last_layer(drafter, name) or not (usual and usual.search(name))]


def _is_of_the_structure(drafter: DrafterModel, name: str) -> bool:
    is_a_part = drafter.drafts_blocks and not drafter.is_quantized and bool(_OF_THE_STRUCTURE.search(name))
    return is_a_part or _is_past_the_last_layer(drafter, name)


def _is_past_the_last_layer(drafter: DrafterModel, name: str) -> bool:
    layer = re.match(r"layers[.]([0-9]{1,9})[.]", name)
    return layer is not None and int(layer[1]) >= (drafter.body.layers or 0)


@rule(MTP_MISSING, "error")
def mtp_missing(facts: Facts) -> Found:
    """The method is `mtp`, and neither drafter nor target has an MTP layer. Quantized targets often lose it."""
    drafter = facts.drafter
    kind = drafter.kind_of_weights if drafter else None
    has_head = drafter is not None and (drafter.method or (kind and kind.method)) in ("mtp", None)
    if facts.method == "mtp" and not has_head and (problem := mtp.why_not_in(facts.target)):
        yield (
            problem,
            "Use a version of the target with its MTP tensors, its MTP head as the drafter, or another method.",
        )


def _required(model: Target | DrafterModel) -> dict[str, Expected]:
    if model.tensors is None:
        return {}
    return model.expected_tensors() if isinstance(model, Target) else required_tensors(model)
