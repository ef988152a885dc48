"""Writes out the GPUs and the limits wherever the operator's defaults differ from the engine's."""

import math

from dflash_operator.engines.base import Launch
from dflash_operator.engines.registry import PROFILES
from dflash_operator.importing.conversion import Conversion
from dflash_operator.preflight.memory import memory_mib


def carry_gpus(conversion: Conversion) -> None:
    workload, options, dialect = conversion.workload, conversion.options, conversion.dialect
    tensor_parallel_size = options.take_number(*dialect.tensor_parallel_size) or 1
    count = workload.gpus
    if count is None:
        sizes = dialect.other_parallel_sizes[: 1 if options.has(dialect.shared_gpus_flag or "") else None]
        others = math.prod(options.number(flags[0], (options.peek(*flags) or ["1"])[0]) for flags in sizes)
        is_for_the_cpu = "cpu" in (workload.image or "") or options.peek("--device") == ["cpu"]
        count = 0 if is_for_the_cpu else tensor_parallel_size * others
        conversion.notes.changed(f"gpu.count is {count}, as the arguments need: the file gives no number of GPUs.")
    # An empty product allows any GPU. The default would be the site's.
    products = (
        {"products": workload.products} if len(workload.products) > 1 else {"product": "".join(workload.products)}
    )
    conversion.spec["gpu"] = {"count": count, **(products if count else {}), **conversion.spec.get("gpu", {})}
    if tensor_parallel_size != max(1, count):
        conversion.engine["tensorParallelSize"] = tensor_parallel_size


def carry_limits(conversion: Conversion) -> None:
    options, dialect = conversion.options, conversion.dialect
    if options.peek(*dialect.max_model_len) in (["-1"], ["auto"]):
        options.take(*dialect.max_model_len)
        conversion.notes.to_do(
            "The context is no longer fitted to the memory. Set engine.maxModelLen to today's length."
        )
    conversion.engine["maxModelLen"] = options.take_number(*dialect.max_model_len)
    conversion.engine["maxNumSeqs"] = options.take_number(*dialect.max_num_seqs)
    if not options.has("--dtype"):
        # The operator's default is bfloat16.
        options.add("--dtype", "auto")
    if dialect.batch_flag:
        _keep_batch_limits(conversion, dialect.batch_flag)


def _keep_batch_limits(conversion: Conversion, flag: str) -> None:
    options, engine = conversion.options, conversion.engine
    given = options.number(flag, values[0]) if (values := options.peek(flag)) else None
    if given and engine["maxNumSeqs"]:
        return
    own = [conversion.dialect.own_batch_limits(each, memory_mib(each) or 0) for each in conversion.workload.products]
    if own and all(own):
        sequences, tokens = min(filter(None, own))
        engine["maxNumSeqs"] = engine["maxNumSeqs"] or min(sequences, given or tokens)
        if not given:
            options.add(flag, tokens)
        return
    drafted = conversion.spec["speculation"].get("numSpeculativeTokens") or 0
    launch = Launch("", (), 0, 1, 0, num_speculative_tokens=drafted, max_num_seqs=engine["maxNumSeqs"])
    settings = PROFILES[conversion.engine_name].settings(launch)
    if given and given < (settings.sequences or 0):
        engine["maxNumSeqs"] = given
        return
    conversion.notes.changed(
        f"A batch holds up to {settings.sequences} requests and {given or settings.batched_tokens} tokens. The engine's"
        f" own defaults depend on the GPU: to keep them, set engine.maxNumSeqs and {flag}."
    )
