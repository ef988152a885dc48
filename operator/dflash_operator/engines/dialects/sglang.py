"""SGLang's command line."""

from dflash_operator.api.model import Json
from dflash_operator.api.speculation import UNKNOWN_METHOD
from dflash_operator.engines.dialects.base import Dialect, Drafting
from dflash_operator.engines.dialects.options import GivenOptions
from dflash_operator.engines.flags.sglang import GRAMMAR

_PREFIX = "--speculative-"
_METHODS = {"nextn": "mtp", "frozen_kv_mtp": "mtp", "standalone": "draft_model"}
_DRAFT_TREES = ("mtp", "eagle3", "draft_model", UNKNOWN_METHOD)
_NGRAM_TOKENS, _NGRAM_BREADTH = 12, 10


def _take_drafting(options: GivenOptions, target: str) -> Drafting:
    """Read the speculative flags. SGLang's count of draft tokens includes the target's own token."""
    if not (algorithm := options.take_text(f"{_PREFIX}algorithm", f"{_PREFIX}algo")):
        return Drafting()
    drafting = Drafting(
        method=algorithm.lower(),
        model=options.take_text(f"{_PREFIX}draft-model-path", f"{_PREFIX}draft-model", f"{_PREFIX}draft"),
        revision=options.take_text(f"{_PREFIX}draft-model-revision"),
    )
    steps, branches = options.take_number(f"{_PREFIX}num-steps"), options.take_number(f"{_PREFIX}eagle-topk")
    verified = options.take_number(f"{_PREFIX}num-draft-tokens", f"{_PREFIX}dflash-block-size")
    block = options.take_number(f"{_PREFIX}dspark-block-size")
    drafting.options = _take_other_options(options)
    drafting.model = None if drafting.model == target else drafting.model
    drafting.method = _METHODS.get(drafting.method, drafting.method)
    if drafting.method == "eagle":
        # SGLang runs MTP heads under this name too.
        drafting.method = UNKNOWN_METHOD if drafting.model else "mtp"
    if drafting.method == "ngram":
        verified = verified or _NGRAM_TOKENS
        drafting.options.setdefault("ngram_max_bfs_breadth", _NGRAM_BREADTH)
    drafting.tokens = verified - 1 if verified else block
    if drafting.method in _DRAFT_TREES:
        # A chain has a token for each step, whatever the count says.
        drafting.tokens = steps or drafting.tokens
        if branches and branches > 1:
            drafting.changes.append(f"{_PREFIX}eagle-topk becomes 1: the operator drafts a chain, not a tree.")
        elif not steps:
            drafting.changes.append("The operator drafts a chain, where SGLang chose a shape by the model.")
    return drafting


def _take_other_options(options: GivenOptions) -> Json:
    taken = options.take(*(each.flag for each in options.remaining if each.flag.startswith(_PREFIX)))
    return {each.flag.removeprefix(_PREFIX).replace("-", "_"): " ".join(each.values) or True for each in taken}


DIALECT = Dialect(
    launchers=(("sglang", "serve"), ("-m", "sglang.launch_server")),
    telltale_flags=("--mem-fraction-static", "--tp-size", f"{_PREFIX}algorithm"),
    port=30000,
    count_units=GRAMMAR.count_units,
    model=("--model-path", "--model"),
    max_model_len=("--context-length",),
    max_num_seqs=("--max-running-requests",),
    tensor_parallel_size=("--tp-size", "--tensor-parallel-size", "--tp"),
    other_parallel_sizes=(
        ("--pp-size", "--pipeline-parallel-size", "--pp"),
        ("--dp-size", "--data-parallel-size", "--dp"),
    ),
    take_drafting=_take_drafting,
    secret_flags={"--admin-api-key": "SGLANG_ADMIN_API_KEY"},
    replaced_flags={
        "--enable-metrics": "the operator always gives it",
        **dict.fromkeys(("--base-gpu-id", "--gpu-id-step"), "a pod sees only its own GPUs"),
    },
    unsupported_flags={
        "--grpc-mode": "clients must use HTTP",
        **dict.fromkeys(("--dist-init-addr", "--nccl-init-addr"), "a model must fit in one pod"),
    },
    shared_gpus_flag="--enable-dp-attention",
)
