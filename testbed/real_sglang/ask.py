"""Puts questions to SGLang's own code, up to where it would load a model: python -m testbed.real_sglang.ask IN OUT.

IN is JSON with whole `commands` by name, `paths` to ask without a key, and the `passes` of one request to count.
"""

import ast
import contextlib
import io
import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from testbed.real_sglang.hollow import hollow_out_dependencies

TP_RANKS = 2


def started_by(command):
    """The settings with which the command starts the server, or the parser's complaint."""
    from sglang.cli import main, serve

    with (
        patch("sglang.launch_server.run_server") as run_server,
        patch.multiple(serve, get_is_diffusion_model=lambda _: False, is_registered_native_pipeline=lambda _: False),
        patch.object(serve, "kill_process_tree"),
        contextlib.redirect_stderr(io.StringIO()) as complaint,
    ):
        try:
            if command[:2] == ["python3", "-c"]:
                sys.argv = ["-c", *command[3:]]
                exec(command[2], {})
            else:
                sys.argv = command
                main.main()
        except SystemExit:
            return {"error": complaint.getvalue().splitlines()[-1]}
    (settings,) = run_server.call_args.args
    values = {name: getattr(settings, name) for name in settings.__struct_fields__}
    return {"values": values, "logged": settings._launch_command}


def metrics_pages(passes, pass_size):
    """Return SGLang's metrics page when idle, and after one request that every rank has counted."""
    import prometheus_client
    from prometheus_client.multiprocess import MultiProcessCollector
    from sglang.srt.observability import metrics_collector as module
    from sglang.srt.server_args import prepare_server_args

    def page():
        registry = prometheus_client.CollectorRegistry()
        MultiProcessCollector(registry)
        return prometheus_client.generate_latest(registry).decode()

    def scheduler_of(rank):
        ranks = {"tp_rank": rank, "attn_tp_rank": rank, "pp_rank": 0, "moe_ep_rank": 0, "dp_rank": None}
        with patch.object(module, "get_parallel") as parallel, patch.object(prometheus_client.REGISTRY, "register"):
            parallel.return_value.configure_mock(**ranks)
            options = {"enable_priority_scheduling": False, "enable_lora": False, "enable_hierarchical_cache": False}
            return module.SchedulerMetricsCollector.init_new(server_args=settings, **options).collector

    settings = prepare_server_args(["--model-path=m", "--served-model-name=m", "--enable-metrics"])
    sections = dict.fromkeys(("get_disagg", "get_observability", "get_schedule", "get_serving"), lambda: settings)
    with (
        patch.multiple(module, **sections, exports_expert_balancedness_to_prometheus=lambda: False),
        patch.object(module, "resolve_collector_class", lambda _, usual: usual),
    ):
        schedulers, labels = list(map(scheduler_of, range(TP_RANKS))), module.tokenizer_metric_labels()
        server = module.TokenizerMetricsCollector(settings, labels)
        schedulers[0].emit_constants(65536, {}, None, 1, 1, {}, 1, 1, 4096, 1)
        idle = page()
        for scheduler in schedulers:
            scheduler.increment_realtime_tokens(None, prefill_compute_tokens=1000, prefill_cache_tokens=500)
            for tokens in passes:
                scheduler.increment_realtime_tokens(None, decode_tokens=tokens)
                scheduler.increment_realtime_spec_verify_calls(1)
            scheduler.log_stats(module.SchedulerStats(spec_num_draft_tokens=pass_size, spec_accept_length=99))
        server.observe_time_to_first_token(labels, 0.1, stream=True)
        for tokens in passes:
            server.observe_inter_token_latency(labels, 0.5, tokens)
        server.observe_one_finished_request(labels, 1500, 1 + sum(passes), 0, 1, False, time_per_output_token=0.01)
        return {"idle": idle, "used": page()}


def needs_key(path):
    from sglang.srt.utils.auth import AuthLevel, decide_request_auth

    keys = {"authorization_header": None, "api_key": "key", "admin_api_key": None}
    return not decide_request_auth(method="GET", path=path, auth_level=AuthLevel.NORMAL, **keys).allowed


def chunks():
    """Return the three kinds of chunk in a chat stream, as SGLang's server builds them."""
    from sglang.srt.entrypoints.openai.sse_utils import build_sse_content

    kinds = ({"role": "assistant", "content": ""}, {"content": "text"}, {"finish_reason": "length"})
    return [build_sse_content("id", 0, "m", 0, **kind) for kind in kinds]


def protocol_fields():
    """List the fields of each class of its OpenAI protocol. That module is only read, as it needs real dependencies."""
    import sglang

    module = ast.parse(Path(sglang.__file__).parent.joinpath("srt/entrypoints/openai/protocol.py").read_text())
    classes = (node for node in module.body if isinstance(node, ast.ClassDef))
    return {each.name: [line.target.id for line in each.body if isinstance(line, ast.AnnAssign)] for each in classes}


def answer(questions):
    from sglang.srt.environ import envs

    return {
        "commands": {name: started_by(command) for name, command in questions["commands"].items()},
        "pages": metrics_pages(questions["passes"], questions["pass_size"]),
        "need_key": list(filter(needs_key, questions["paths"])),
        "chunks": chunks(),
        "fields": protocol_fields(),
        "health_generates": envs.SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION.get(),
    }


if __name__ == "__main__":
    hollow_out_dependencies()
    with tempfile.TemporaryDirectory() as os.environ["PROMETHEUS_MULTIPROC_DIR"]:
        Path(sys.argv[2]).write_text(json.dumps(answer(json.loads(sys.argv[1])), default=str))
