"""Each case is one change to a sound pair. Every rule has a case, and a case allows no other error."""

import argparse
import shlex
from pathlib import Path

import pytest

from dflash_operator.api.spec import ScheduleEntry
from dflash_operator.cli import recover
from dflash_operator.engines.profile import Ability
from dflash_operator.preflight import manual
from dflash_operator.preflight.verdict import SUBJECTS, rules_of
from testbed.standins.repos import DRAFTER_CONFIG
from tests.unit.preflight.method_faults import METHOD_FAULTS
from tests.unit.preflight.pairs import MIXED, Pair

WEIGHTS = "drafter/model.safetensors"
SHARD = "target/model-00002-of-00003.safetensors"
INDEX = "target/model.safetensors.index.json"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
SLIDING = MIXED | {"layer_types": ["sliding_attention"] * 2}
QUANTIZED = {"quantization_config": {"quant_method": "awq"}}
SGLANG = {"engine": "sglang", "release": (1, 0, 1)}
SCHEDULE = (ScheduleEntry(upTo=4, tokens=5), ScheduleEntry(tokens=0))
ALWAYS_USABLE = {"ngram": 4, "suffix": 8, "none": 0}
HUGE = {"model.visual.huge": (24 * 2**30,)}


def packed(name):
    return name.replace("_proj.weight", "_proj.qweight")


def args(*arguments):
    return {"extra_args": arguments}


def in_training(pair):
    for name in ("optimizer.pt", "optimizer_state_dict.pt", "scheduler.pt", "rng_state_0.pth", "training_args.bin"):
        pair.put(f"drafter/{name}", b"PK\x03\x04")
    return pair.put("drafter/trainer_state.json", b"{").put("drafter/global_step1/optimizer.safetensors", b"")


SOUND = {
    "z-lab's format": lambda p: p,
    "DFlash2": lambda p: p.drafter("dflash2"),
    "EAGLE3 with a reduced vocabulary": lambda p: p.drafter("eagle3", draft_vocab_size=32),
    "speculators' DFlash": lambda p: p.drafter(speculators=True, draft_vocab_size=32),
    "speculators' DFlash2": lambda p: p.drafter("dflash2", speculators=True),
    "speculators' EAGLE3": lambda p: p.drafter("eagle3", speculators=True),
    "speculators' ids reach one further": lambda p: p.drafter(speculators=True).says(
        aux_hidden_state_layer_ids=[0, 4, 8]
    ),
    "MTP in a nested config": lambda p: p.target(hybrid=True).alone().served(method="mtp"),
    "MTP as the layer after the last": lambda p: (
        p.target(num_nextn_predict_layers=1).tensors("target", add={"model.layers.8.eh": (1,)}).served(method="mtp")
    ),
    "an EAGLE3 fallback": lambda p: p.drafter("eagle3").as_fallback(),
    "EAGLE3 on SGLang": lambda p: p.drafter("eagle3").served(**SGLANG),
    "an exact way of verifying": lambda p: p.served(extra_options={"rejection_sample_method": "block"}),
    "TurboQuant with no speculation": lambda p: p.alone().served(**args("--kv-cache-dtype=turboquant_k8v4")),
    "a plugin's parser": lambda p: p.served(tool_call_parser="mine", **args("--tool-parser-plugin=/mine.py")),
    "the same parser twice": lambda p: p.served(reasoning_parser="qwen3", **args("--reasoning-parser=qwen3")),
    "a schedule": lambda p: p.served(schedule=SCHEDULE),
    "an exact threshold on SGLang": lambda p: p.served(extra_options={"accept_threshold_acc": 1.0}, **SGLANG),
    "vLLM's variable on SGLang": lambda p: p.drafter(**MIXED).served(
        environment={"VLLM_USE_V2_MODEL_RUNNER": "0"}, **SGLANG
    ),
    "an image of both engines": lambda p: p.served(image="sglang.example/vllm-and-sglang:v0.35.0"),
    "a trainer's checkpoint": in_training,
    "ngram": lambda p: p.served(method="ngram"),
    "none ignores a broken drafter": lambda p: p.remove(WEIGHTS).served(method="none"),
    "tied embeddings": lambda p: p.target(tie_word_embeddings=True),
    "a quantized target": lambda p: p.target(**QUANTIZED).tensors("target", rename=packed),
    "a quantized drafter": lambda p: p.drafter(**QUANTIZED).tensors(rename=packed),
    "shards": lambda p: p.sharded().sharded("drafter"),
    "shards with no index": lambda p: p.sharded().remove(INDEX),
    "a stray file beside the index": lambda p: p.sharded().put("target/old.safetensors", POINTER),
    "CRLF": lambda p: p.put("drafter/config.json", lambda data: data.replace(b"\n", b"\r\n")),
    "a card that is no YAML": lambda p: p.put("drafter/README.md", b"---\n[: \xff\n---"),
    "a template in its own file": lambda p: p.remove("target/tokenizer_config.json").put(
        "target/chat_template.jinja", b"x"
    ),
    "keys at the top level": lambda p: p.says(dflash_config=None, target_layer_ids=[1, 3, 5], mask_token_id=120),
    "a nested block size": lambda p: p.says(block_size=None).dflash_says(block_size=8),
    "rope_parameters": lambda p: p.says(rope_theta=None, rope_parameters={"rope_theta": 1e7}),
    "a special token as the mask": lambda p: p.dflash_says(mask_token_id=113),
    "the first and the last layer": lambda p: p.dflash_says(target_layer_ids=[0, 3, 7]),
    "mixed layers": lambda p: p.drafter(**MIXED).served(release=(0, 26, 0)),
    "sliding layers alone": lambda p: p.drafter(**SLIDING).served(release=(0, 25, 0)),
    "a window in dflash_config": lambda p: p.says(layer_types=None).dflash_says(use_swa=True, swa_window_size=8),
    "own embeddings": lambda p: p.tensors(add={"embed_tokens.weight": (128, 16), "lm_head.weight": (128, 16)}),
    "a whole block from the anchor": lambda p: p.dflash_says(sample_from_anchor=True).served(num_speculative_tokens=8),
    "a shorter drafter, and shorter requests": lambda p: p.says(max_position_embeddings=99).served(max_model_len=99),
    "a stretched context": lambda p: p.alone().says("target", rope_scaling={"factor": 4}).served(max_model_len=9000),
    "a quantization of the base": lambda p: p.card("drafter", "lab/Tiny2-1M-FP8").card("target", "x/tiny2-1m-AWQ"),
    "more GPUs than key-value heads": lambda p: p.served(gpu_count=4),
    "the CPU": lambda p: p.tensors("target", add=HUGE).served(gpu_count=0),
    "prefixed tensors on SGLang": lambda p: p.tensors(rename="model.{}".format).served(**SGLANG),
}

# The code, what its message or fix must name, and the change.
CAUGHT = [
    ("LossySpeculation", "fly", lambda p: p.served(extra_options={"rejection_sample_method": "fly"})),
    ("KvCacheCorrupts", "turboquant_k8v4", lambda p: p.served(**args("--kv_cache_dtype", "turboquant_k8v4"))),
    ("ScheduleUnsupported", "0.24.0 or later", lambda p: p.served(schedule=SCHEDULE, release=(0, 23, 0))),
    ("ScheduleUnsupported", "another engine", lambda p: p.served(schedule=SCHEDULE, **SGLANG)),
    (
        "ScheduleUnsupported",
        "one of the two",
        lambda p: p.served(schedule=SCHEDULE, extra_options={"num_speculative_tokens_per_batch_size": [[1, 4, 3]]}),
    ),
    ("ScheduleIgnored", "always drafts 5", lambda p: p.served(schedule=SCHEDULE, **args("-dp", "2"))),
    ("ConfigMissing", "config.json", lambda p: p.remove("drafter/config.json")),
    ("ConfigMissing", "step9/", lambda p: p.remove("target/config.json").put("target/step9/config.json", b"{}")),
    ("WeightsMissing", "model.safetensors", lambda p: p.remove(WEIGHTS).put("drafter/training_args.bin", b"x")),
    ("WeightsMissing", "specforge export", lambda p: p.remove(WEIGHTS).put("drafter/training_state.pt", b"PK")),
    ("WeightsUnchecked", "pytorch_model.bin", lambda p: p.remove(WEIGHTS).put("drafter/pytorch_model.bin", b"PK")),
    ("ShardMissing", "00002-of-00003", lambda p: p.sharded().remove(SHARD)),
    ("ShardMissing", "00002-of-00003", lambda p: p.sharded().remove(SHARD, INDEX)),
    ("IndexMismatch", "lm_tail", lambda p: p.sharded().put(INDEX, lambda data: data.replace(b"lm_head", b"lm_tail"))),
    ("FileCutShort", "model.safetensors", lambda p: p.put(WEIGHTS, lambda data: data[:-1])),
    ("FileEmpty", "tokenizer.json", lambda p: p.put("target/tokenizer.json", b"")),
    ("FileIsLfsPointer", "git lfs pull", lambda p: p.sharded().put(SHARD, POINTER)),
    ("FileIsLfsPointer", "mask_embedding.pt", lambda p: p.put("drafter/mask_embedding.pt", POINTER)),
    ("FileIsLfsPointer", "pytorch_model.bin", lambda p: p.remove(WEIGHTS).put("drafter/pytorch_model.bin", POINTER)),
    (
        "FileIsWebPage",
        "config.json",
        lambda p: p.put("drafter/config.json", b"<html>").served(config_overrides={"a": 1}),
    ),
    ("FileMalformed", "line 2", lambda p: p.put("target/config.json", b"{\n'a': 1}")),
    ("FileMalformed", "weight_map", lambda p: p.sharded().put(INDEX, b"{}")),
    ("FileNotPlainUtf8", "byte-order mark", lambda p: p.put("target/config.json", lambda data: b"\xef\xbb\xbf" + data)),
    ("FileTooLarge", "16.0 MiB", lambda p: p.put("drafter/config.json", bytes(16 * 2**20 + 1))),
    ("LinkBroken", "model.safetensors", lambda p: p.link(WEIGHTS, "../blobs/gone")),
    ("TokenizerMissing", "tokenizer.json", lambda p: p.remove("target/tokenizer.json")),
    ("ChatTemplateMissing", "--chat-template", lambda p: p.remove("target/tokenizer_config.json")),
    ("ConfigValueInvalid", 'mask_token_id is "120"', lambda p: p.dflash_says(mask_token_id="120")),
    ("ConfigValueInvalid", "mask_token_id is -1", lambda p: p.dflash_says(mask_token_id=-1)),
    ("ConfigValueInvalid", "to 4096", lambda p: p.says(num_hidden_layers=10**9)),
    ("TargetIsNotAModel", "DFlash drafter", lambda p: p.says("target", architectures=["DFlashDraftModel"])),
    ("TargetIsNotAModel", "model_type", lambda p: p.put("target/config.json", b"{}")),
    ("TargetUnknown", "Unchecked", lambda p: p.target(model_type="novel").tensors("target", rename="x.{}".format)),
    ("NotADrafter", "Qwen3ForCausalLM", lambda p: p.says(architectures=["Qwen3ForCausalLM"])),
    (
        "DrafterUnknown",
        "Unchecked",
        lambda p: p.says(architectures=["DFlash9"], head_dim=[1]).tensors(drop=("layers",)),
    ),
    ("DrafterKeyMissing", "which 3 layers", lambda p: p.dflash_says(target_layer_ids=None)),
    ("DrafterKeyMissing", "target_layer_ids", lambda p: p.dflash_says(target_layer_ids=[])),
    ("DrafterKeyMissing", "mask_token_id", lambda p: p.dflash_says(mask_token_id=None)),
    ("DrafterKeyMissing", "architectures", lambda p: p.says(architectures=None)),
    ("DrafterKeyMissing", "selector_top_k", lambda p: p.drafter("dflash2").dflash_says(selector_top_k=None)),
    ("DrafterKeyDefaulted", "rope_theta", lambda p: p.says(rope_theta=None)),
    ("DrafterKeyDefaulted", "layer_types", lambda p: p.says(layer_types=None)),
    ("DrafterKeyDefaulted", "block_size", lambda p: p.says(block_size=None)),
    ("DrafterKeyDefaulted", "takes 128", lambda p: p.drafter(head_dim=128).says(head_dim=None)),
    ("DrafterKeysDisagree", "121", lambda p: p.says(mask_token_id=121)),
    ("LayerTypesInvalid", "1 entries", lambda p: p.says(layer_types=["full_attention"])),
    ("LayerTypesInvalid", "holds sliding", lambda p: p.says(layer_types=["sliding", "full_attention"])),
    ("SlidingWindowMissing", "sliding_window", lambda p: p.drafter(**MIXED).says(sliding_window=None)),
    ("SlidingWindowMissing", "use_sliding_window", lambda p: p.drafter(**MIXED).says(use_sliding_window=False)),
    ("SlidingWindowUnused", "layer_types", lambda p: p.says(use_sliding_window=True, sliding_window=64)),
    ("PartialRotary", "0.25", lambda p: p.says(rope_parameters={"partial_rotary_factor": 0.25})),
    ("ConfigOverridden", "block_size from 8 to 4", lambda p: p.served(config_overrides={"block_size": 4})),
    (
        "ConfigOverridden",
        "stands in",
        lambda p: p.remove("drafter/config.json").served(config_overrides=DRAFTER_CONFIG),
    ),
    ("OverrideMisspelt", "mean rope_theta", lambda p: p.served(config_overrides={"rope_thetha": 5})),
    ("TensorMissing", "layers.1.mlp.up_proj", lambda p: p.tensors(drop=("layers.1.mlp.up_proj",))),
    ("TensorMissing", "draft_vocab_size 32", lambda p: p.drafter("eagle3", draft_vocab_size=32).tensors(drop=("d2t",))),
    ("TensorMissing", "attention_bias", lambda p: p.says(attention_bias=True)),
    ("TensorMissing", "tie_word_embeddings", lambda p: p.tensors("target", drop=("lm_head",))),
    ("TensorMissing", "They have 8 layers", lambda p: p.alone().says("target", num_hidden_layers=9)),
    (
        "TensorMissing",
        "model.language_model.norm",
        lambda p: p.target(hybrid=True).tensors("target", drop=("model.language_model.norm",)),
    ),
    ("TensorShapeMismatch", "intermediate_size", lambda p: p.says(intermediate_size=48)),
    ("TensorShapeMismatch", "vocab_size", lambda p: p.alone().says("target", vocab_size=200)),
    ("CaptureCountMismatch", "takes 3", lambda p: p.dflash_says(target_layer_ids=[1, 5])),
    ("TensorsLeftOut", "layers.1", lambda p: p.says(num_hidden_layers=1, layer_types=["full_attention"])),
    ("TensorsLeftOut", "DFlash2 weights", lambda p: p.drafter("dflash2").says(architectures=["DFlashDraftModel"])),
    ("TensorUnknown", "extra_head", lambda p: p.tensors(add={"extra_head.weight": (1,)})),
    ("MtpMissing", "mtp_num_hidden_layers", lambda p: p.served(method="mtp")),
    (
        "MtpMissing",
        "no mtp tensors",
        lambda p: p.target(hybrid=True).tensors("target", drop=("mtp",)).served(method="mtp"),
    ),
    ("MtpMissing", "mtp.fc", lambda p: p.target(hybrid=True).tensors("target", drop=("mtp.fc",)).served(method="mtp")),
    ("DrafterMissing", "eagle3", lambda p: p.alone().served(method="eagle3")),
    ("MethodMismatch", "method eagle3", lambda p: p.drafter("eagle3").served(method="dflash")),
    ("WidthMismatch", "hidden_size is 32", lambda p: p.drafter(hidden_size=32)),
    (
        "WidthMismatch",
        "borrows",
        lambda p: p.drafter(hidden_size=8, target_hidden_size=16).tensors(add={"fc.weight": (8, 48)}),
    ),
    ("VocabularyMismatch", "5000", lambda p: p.drafter(vocab_size=5000)),
    ("VocabularyPadding", "192", lambda p: p.drafter(vocab_size=192)),
    ("LayerIdOutOfRange", "0 to 7", lambda p: p.dflash_says(target_layer_ids=[1, 3, 8])),
    (
        "LayerIdOutOfRange",
        "[-1]",
        lambda p: p.served(config_overrides={"dflash_config": {"target_layer_ids": [-1, 3, 5]}}),
    ),
    ("LayerIdRepeated", "repeats [3]", lambda p: p.dflash_says(target_layer_ids=[1, 3, 3])),
    ("LayerIdsUnordered", "[5,3,1]", lambda p: p.dflash_says(target_layer_ids=[5, 3, 1])),
    ("TargetDepthDiffers", "12 layers", lambda p: p.target(num_hidden_layers=12)),
    ("MaskTokenOutOfRange", "end at 127", lambda p: p.dflash_says(mask_token_id=128)),
    ("MaskTokenOrdinary", "mask_token_id, 0", lambda p: p.dflash_says(mask_token_id=0)),
    ("MaskTokenUnchecked", "120", lambda p: p.remove("target/tokenizer.json").put("target/tokenizer.model", b"x")),
    ("DrafterContextShorter", "maxModelLen to 99", lambda p: p.says(max_position_embeddings=99)),
    ("BaseModelDiffers", "lab/Tiny2-1M", lambda p: p.drafter(speculators=True).card("target", "lab/Tiny2.5-1M")),
    (
        "BaseModelDiffers",
        "Other",
        lambda p: p.says(speculators_config={"verifier": {"architectures": ["OtherForCausalLM"]}}),
    ),
    (
        "BaseModelUnchecked",
        "is lab/Tiny;",
        lambda p: p.says(speculators_config={"verifier": {"name_or_path": "/hub/models--lab--Tiny/snapshots/0a1b"}}),
    ),
    ("BaseModelUnchecked", "lab/Tiny", lambda p: p.card("drafter", "lab/Tiny")),
    ("EngineVersionUnknown", "engine.version", lambda p: p.served(release=None)),
    ("EngineVersionUnknown", "0.36.0", lambda p: p.served(release=(0, 36, 0))),
    ("DrafterUnsupported", "0.20.0", lambda p: p.served(release=(0, 19, 1))),
    ("DrafterUnsupported", "0.28.0", lambda p: p.drafter("dflash2").served(release=(0, 27, 0))),
    ("DrafterUnsupported", "0.29.0", lambda p: p.drafter("dflash2", speculators=True).served(release=(0, 28, 0))),
    ("DrafterUnsupported", "speculators", lambda p: p.drafter(speculators=True).served(**SGLANG)),
    ("DrafterUnsupported", "'model.'", lambda p: p.tensors(rename="model.{}".format)),
    ("SlidingLayersUnsupported", "0.26.0", lambda p: p.drafter(**MIXED).served(release=(0, 25, 0))),
    ("SlidingLayersUnsupported", "0.25.0", lambda p: p.drafter(**SLIDING).served(release=(0, 20, 1))),
    (
        "SlidingLayersUnsupported",
        "1 of",
        lambda p: p.drafter(**MIXED, max_window_layers=1).says(layer_types=None).served(release=(0, 24, 0)),
    ),
    (
        "ModelRunnerOff",
        "engine.env",
        lambda p: p.drafter(**MIXED).served(environment={"VLLM_USE_V2_MODEL_RUNNER": "0"}),
    ),
    ("LayerIdsShifted", "0.22.0", lambda p: p.served(release=(0, 21, 0))),
    (
        "LastLayerUnsupported",
        "holds 7",
        lambda p: p.target(hybrid=True).dflash_says(target_layer_ids=[1, 3, 7]).served(**SGLANG),
    ),
    ("LongRequestKillsEngine", "0.33.0", lambda p: p.says(max_position_embeddings=99).served(release=(0, 32, 0))),
    ("QuantizedDrafter", "0.30.0", lambda p: p.drafter(**QUANTIZED).served(release=(0, 29, 0))),
    ("Float16Unsupported", "bfloat16", lambda p: p.drafter("dflash2").served(**args("--dtype", "half"))),
    (
        "Float16Unsupported",
        "auto",
        lambda p: p.target(dtype="float16").drafter("dflash2").served(**args("--dtype=auto")),
    ),
    ("Float16Target", "bfloat16", lambda p: p.target(dtype="float16").drafter("dflash2")),
    ("TokensPastBlock", "holds 7", lambda p: p.served(num_speculative_tokens=8)),
    ("BatchTooSmall", "needs 1537", lambda p: p.served(release=(0, 27, 0), **args("--max-num-batched-tokens=1536"))),
    (
        "BatchLimitsSequences",
        "8 run at once",
        lambda p: p.served(max_num_seqs=9, **args("--max-num-batched-tokens=64")),
    ),
    ("ContextTooLong", "4,096", lambda p: p.served(max_model_len=4097)),
    ("ArgumentOwned", "engine.maxModelLen", lambda p: p.served(**args("--max_model_len=5"))),
    ("AcceptanceFaked", "SIMULATE", lambda p: p.served(environment={"SGLANG_SIMULATE_ACC_LEN": "5"}, **SGLANG)),
    ("AcceptanceFaked", "synthetic", lambda p: p.served(**args('--hf-overrides={"synthetic_acceptance": 5}'))),
    ("AcceptanceFaked", "synthetic", lambda p: p.served(extra_options={"rejection_sample_method": "synthetic"})),
    ("AcceptanceFaked", "threshold", lambda p: p.served(extra_options={"accept_threshold_acc": 0.5}, **SGLANG)),
    ("ArgumentOwned", "engine.maxModelLen", lambda p: p.served(**args("--context-length=5"), **SGLANG)),
    ("ArgumentOwned", "extraOptions", lambda p: p.served(**args("--speculative-algo=NGRAM"), **SGLANG)),
    ("ArgumentForeign", "--mem-fraction-static", lambda p: p.served(**args("--gpu-memory-utilization=.9"), **SGLANG)),
    ("ArgumentUnknown", "--enforce-eager", lambda p: p.served(**args("--enforce-eagre"))),
    ("ArgumentInvalid", "0.9", lambda p: p.served(**args("--gpu-memory-utilization=90"))),
    ("ArgumentMalformed", "--seed=VALUE", lambda p: p.served(**args("--seed 1"))),
    ("ArgumentUnverified", "--own", lambda p: p.served(**args("--own"), image="lab/vllm:v0.35.0")),
    ("ArgumentNeedsHub", "lab/model", lambda p: p.served(**args("--tokenizer=lab/model"))),
    ("VariableIgnored", "--attention-backend", lambda p: p.served(environment={"VLLM_ATTENTION_BACKEND": "A"})),
    ("KernelUnsupported", "--dtype=float16", lambda p: p.served(gpu_product="Tesla-T4")),
    ("KernelUnverified", "Tesla-T4", lambda p: p.served(gpu_product="Tesla-T4", image="lab/vllm:v0.35.0")),
    ("ArgumentForeign", "--enforce-eager", lambda p: p.served(**args("--disable-cuda-graph"))),
    ("ImageForeign", "engine.name: sglang", lambda p: p.served(image="lmsysorg/sglang:v1.0.1")),
    ("ServedNameUnsupported", "qwen:27b", lambda p: p.served(served_model_names=("qwen:27b",), **SGLANG)),
    ("EngineTooOld", "SGLang 1.0.0 or later", lambda p: p.served(engine="sglang", release=(0, 5, 23))),
    ("DrafterUnsupported", "speculators", lambda p: p.drafter("eagle3", speculators=True).served(**SGLANG)),
    ("SlidingLayersUnsupported", "add MixedLayers to", lambda p: p.drafter(**MIXED).served(release=(0, 24, 0))),
    (
        "AbilitiesDeclared",
        "0.24.0 lacks MixedLayers",
        lambda p: p.drafter(**MIXED).served(release=(0, 24, 0), abilities={Ability.MIXED_LAYERS, Ability.DFLASH}),
    ),
    ("WidthMismatch", "hidden_size is 32", lambda p: in_training(p.drafter(hidden_size=32))),
    ("ArgumentNotFetched", "--tokenizer", lambda p: p.served(**args("--tokenizer=s3://models/t"))),
    *METHOD_FAULTS,
    ("SpeculationCutsRequests", "50 with mtp", lambda p: p.target(hybrid=True).served(gpu_memory_mib=64)),
    ("FallbackSkipped", "not eagle3", lambda p: p.as_fallback()),
    ("ConfigMissing", "`dflashctl recover --target ", lambda p: p.remove("drafter/config.json")),
    ("HostPathNotAllowed", "storage.hostPath", lambda p: p.served(host_access=("storage.hostPath",))),
    ("TooFewGpus", "gpu.count to 2", lambda p: p.served(tensor_parallel_size=2)),
    ("GpusTimeSliced", "one card", lambda p: p.served(gpu_product="NVIDIA-L4-SHARED", gpu_count=2)),
    ("HeadsNotDivisible", "to 2.", lambda p: p.served(gpu_count=3)),
    (
        "HeadsNotDivisible",
        "drafter's 3",
        lambda p: p.drafter(num_attention_heads=3, num_key_value_heads=1).served(gpu_count=2),
    ),
    ("WeightsDoNotFit", "48.0 GiB", lambda p: p.tensors("target", add=HUGE)),
    ("ContextMayNotFit", "4,096", lambda p: p.served(gpu_memory_mib=1)),
    ("SequencesMayNotFit", "at 3,", lambda p: p.target(hybrid=True).served(gpu_memory_mib=16, max_num_seqs=64)),
    ("MemoryEstimate", "Of 80.0 GiB", lambda p: p.served(gpu_product="NVIDIA-A100-SXM4-80GB")),
    ("MemoryUnchecked", "Novel-GPU", lambda p: p.served(gpu_product="Novel-GPU")),
    ("MemoryUnchecked", "arguments", lambda p: p.tensors("target", add=HUGE).served(**args("--quantization=fp8"))),
    ("MemoryUnchecked", "memory of Novel-GPU", lambda p: p.served(other_gpu_products=("NVIDIA-H200", "Novel-GPU"))),
    ("GpusTimeSliced", "gpu.products", lambda p: p.served(other_gpu_products=("NVIDIA-H200-SHARED",), gpu_count=2)),
    ("ParserMissing", "engine.reasoningParser: qwen3 and engine.toolCallParser: hermes", lambda p: p),
    ("ParserUnknown", "Write qwen,", lambda p: p.served(tool_call_parser="qwen3_xml", **SGLANG)),
    ("ParserUnknown", "Write deepseek_r1", lambda p: p.target(model_type="x").served(reasoning_parser="deepseek-r1")),
    ("ParserSetTwice", "=hf in", lambda p: p.served(reasoning_parser="qwen3", **args("--reasoning_parser", "hf"))),
]

RULES = [rule for subject in SUBJECTS for rule in rules_of(subject)]


@pytest.mark.parametrize("change", SOUND.values(), ids=SOUND)
def test_a_sound_pair_draws_no_complaint(tmp_path, change):
    assert change(Pair(tmp_path)).complaints() == []


@pytest.mark.parametrize(("code", "named", "change"), CAUGHT, ids=[case[0] for case in CAUGHT])
def test_a_fault_is_named_and_nothing_else_is_blamed(tmp_path, code, named, change):
    report = change(Pair(tmp_path)).judge()
    found = [finding for finding in report.findings if finding.code == code]
    assert named in " ".join(f"{finding.message} {finding.fix}" for finding in found), report.findings
    assert {finding.code for finding in report.findings if finding.severity == "error"} <= {code}
    assert report.ok == (found[0].severity != "error")


def test_the_advised_recover_command_is_one_that_can_be_pasted_and_is_only_for_dflash(tmp_path):
    def fix(pair):
        return pair.remove("drafter/config.json").complaints()[0].fix

    folder = tmp_path / "it's $HOME"
    program, subcommand, *arguments = shlex.split(fix(Pair(folder)).split("`")[1])
    recover.add_arguments(parser := argparse.ArgumentParser())
    options = parser.parse_args(arguments)
    assert (program, subcommand, options.drafter) == ("dflashctl", "recover", str(folder / "drafter"))
    assert "dflashctl" not in fix(Pair(tmp_path).drafter("eagle3"))


def test_every_rule_has_a_case_and_a_code_of_its_own():
    assert sorted(rule.code for rule in RULES) == sorted({code for code, _, _ in CAUGHT})


def test_all_findings_come_at_once_and_the_gravest_first(tmp_path):
    pair = Pair(tmp_path).remove("target/tokenizer.json").says(rope_theta=None).dflash_says(mask_token_id=999)
    codes = [finding.code for finding in pair.tensors(drop=("norm",)).complaints()]
    assert codes == ["TokenizerMissing", "TensorMissing", "MaskTokenOutOfRange", "DrafterKeyDefaulted"]


@pytest.mark.parametrize(
    ("change", "usable"),
    [
        (lambda p: p.remove("drafter/config.json"), ALWAYS_USABLE),
        (lambda p: p.target(hybrid=True).served(num_speculative_tokens=7), {"mtp": 3} | ALWAYS_USABLE),
        (lambda p: p.target(hybrid=True).tensors("target", drop=("mtp",)), ALWAYS_USABLE),
        (lambda p: p.remove("target/tokenizer.json"), {}),
        (lambda p: p.served(schedule=SCHEDULE, **SGLANG), {"ngram": 4, "none": 0}),
        (lambda p: p.drafter("eagle3").as_fallback(), {"eagle3": 3} | ALWAYS_USABLE),
        (lambda p: p.drafter("eagle3").tensors(drop=("fc",)).as_fallback(), ALWAYS_USABLE),
        (lambda p: p.served(extra_options={"synthetic_acceptance_length": 3}), ALWAYS_USABLE),
        (lambda p: p.served(release=(0, 33, 0)), {"ngram": 4, "none": 0}),
        (lambda p: p.dspark().as_fallback().served(fallback_method="dspark"), {"dspark+drafter": 8} | ALWAYS_USABLE),
        (lambda p: p.assistant().as_fallback().served(fallback_method="mtp"), {"mtp+drafter": 3} | ALWAYS_USABLE),
        (lambda p: p.target(hybrid=True).as_fallback().served(fallback_method="mtp"), {"mtp": 3} | ALWAYS_USABLE),
    ],
)
def test_the_report_tells_which_fallbacks_would_pass(tmp_path, change, usable):
    assert change(Pair(tmp_path)).judge().usable_fallbacks == usable


def test_of_a_config_with_very_many_keys_the_shallow_ones_are_reported(tmp_path):
    report = Pair(tmp_path).says(layers={"bits": dict.fromkeys(map(str, range(50_000)), 4)}).judge()
    assert len(report.drafter_config) == 256
    assert report.drafter_config["dflash_config.mask_token_id"] == "120"


def test_a_file_cannot_put_escape_codes_on_the_terminal(tmp_path):
    [finding] = Pair(tmp_path).tensors(add={"\x1b[2J\ud800": (1,)}).complaints()
    assert finding.message.isprintable()


def test_the_manual_s_page_of_codes_is_current():
    page = Path(__file__).parents[3] / "docs" / "findings.md"
    assert page.read_text() == manual.page(), "run: python -m dflash_operator.preflight.manual > docs/findings.md"
