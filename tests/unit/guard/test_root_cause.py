"""Logs in the engines' formats. tests/e2e/test_crash_logs.py does the same with logs of real vLLM."""

import random
from itertools import chain, zip_longest

import pytest

from dflash_operator.guard.engine_log import last_lines, telling_lines

SECRET = "hunter2"
ASSERT = "assert size % ranks == 0"
BARE = f"AssertionError in split, linear.py:7: {ASSERT}"


def traceback(error, code=ASSERT):
    frames = ['  File "/lib/engine.py", line 3, in start', "    load()", '  File "/lib/linear.py", line 7, in split']
    return "\n".join(["Traceback (most recent call last):", *frames, f"    {code}", "    ~~~~^^^^^", error])


def logged(process, text, level="ERROR"):
    head = f"\x1b[0;36m({process} pid=7)\x1b[0;0m \x1b[31m{level}\x1b[0m 01-02 03:04:05 [core.py:9] "
    return "".join(f"{head}{line}\r\n" for line in text.split("\n"))


def printed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.split("\n"))


SERVER_GIVES_UP = traceback("RuntimeError: Engine core initialization failed. See root cause above.", "raise error")
FORMATS = {
    "plain": lambda text: f"{text}\n/lib/tracker.py:1: UserWarning: leaked objects\n",
    "vLLM's server": lambda text: printed("(APIServer pid=1) ", f"{text}\nWarning: something else"),
    "vLLM's core": lambda text: (
        logged("EngineCore", f"EngineCore failed to start.\n{text}")
        + printed("(EngineCore pid=7) ", f"Process EngineCore:\n{text}")
        + printed("(APIServer pid=1) ", SERVER_GIVES_UP)
    ),
    "interleaved workers": lambda text: (
        "".join(
            chain.from_iterable(
                zip_longest(
                    *(
                        ["\n"] * rank
                        + logged(f"Worker_TP{rank}", f"WorkerProc failed to start.\n{text}").splitlines(True)
                        for rank in range(4)
                    ),
                    fillvalue="",
                )
            )
        )
        + logged(
            "EngineCore", traceback("Exception: WorkerProc initialization failed. See stack trace for root cause.")
        )
        + SERVER_GIVES_UP
    ),
    "PyTorch's ranks": lambda text: (
        printed("[rank1]: ", text) + "[rank0]:[W102 03:04:05.6 group.cpp:1] Warning: leak\n"
    ),
    "SGLang's warm-up": lambda text: f"[2026-01-02 03:04:05] Initialization failed. warmup error: {text}\n\n",
    "SGLang": lambda text: (
        f"[2026-01-02 03:04:05 TP0] Scheduler hit an exception: {text}\n\n"
        "[2026-01-02 03:04:05] Received sigquit from a child process. It usually means the child failed.\n"
        f"{traceback('EOFError', 'raise EOFError')}\n"
    ),
}
VALIDATION = f"""\
pydantic_core._pydantic_core.ValidationError: 3 validation errors for CacheConfig
share
  Input should be less than 1 [type=less_than, input_value=90.0, input_type=float]
    For further information visit https://example.com/less_than
api_key
  Input should be a list [type=list_type, input_value=1234, input_type=int]
  Value error, too long.
Shorten it. [type=value_error, input_value=ArgsKwargs((), {{'model': '{SECRET}'}}), input_type=ArgsKwargs]"""
CHAIN = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSES = {
    "a bare assertion": (traceback("AssertionError"), BARE),
    "a statement of several lines": (
        traceback("AssertionError", "assert (\n        a == b\n    )"),
        "AssertionError in split, linear.py:7: assert ( a == b )",
    ),
    "any bare exception": (traceback("queue.Empty", "raise Empty"), "queue.Empty in split, linear.py:7: raise Empty"),
    "a key alone": (traceback("KeyError: 'fc.weight'"), "KeyError: 'fc.weight' (in split, linear.py:7)"),
    "an unusual name": (traceback("torch._dynamo.exc.Unsupported: a break"), "torch._dynamo.exc.Unsupported: a break"),
    "validation": (
        traceback(VALIDATION),
        "ValidationError in CacheConfig: share=90.0: Input should be less than 1; api_key: Input should be a list;"
        " too long. Shorten it.",
    ),
    "several lines": (
        traceback("RuntimeError: Error(s) in loading:\n\tsize mismatch for fc"),
        "RuntimeError: Error(s) in loading: size mismatch for fc",
    ),
    "a message on the next line": (traceback("ImportError: \n\nInstall timm."), "ImportError: Install timm."),
    "advice for debugging": (
        traceback("RuntimeError: CUDA error: an illegal access\nCUDA kernel errors might be asynchronously reported"),
        "RuntimeError: CUDA error: an illegal access",
    ),
    "a chain": (
        traceback("AssertionError") + CHAIN + traceback("ValueError: cannot load"),
        f"{BARE} | ValueError: cannot load",
    ),
    "a wrapper that repeats it": (
        traceback("RuntimeError: no kernel image is available")
        + CHAIN
        + traceback("Exception: Capture cuda graph failed: no kernel image is available\nPossible solutions: ..."),
        "RuntimeError: no kernel image is available",
    ),
    "a prompt of several lines": (
        traceback(f"ValueError: bad prompt='Dear\n{SECRET}'"),
        "ValueError: bad prompt ***",
    ),
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_the_same_in_every_format(form, cause):
    text, expected = CAUSES[cause]
    harmless = logged("EngineCore", traceback("ImportError: an optional kernel"), "WARNING")
    assert telling_lines(harmless + FORMATS[form](text)) == expected


AFTER_A_DEATH = (
    logged("EngineCore", "Worker proc VllmWorker-0 died unexpectedly (exit code: -9), shutting down executor.")
    + logged("EngineCore", f"EngineCore encountered a fatal error.\n{traceback('RuntimeError: cancelled')}")
    + 'INFO:     127.0.0.1:1 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error\n'
)


@pytest.mark.parametrize(
    ("crash", "expected"),
    [
        ("", "Worker proc VllmWorker-0 died unexpectedly (exit code: -9)"),
        ('!!!!!!! Segfault encountered !!!!!!!\n  File "libc.c", line 0, in 0x7f', "Segfault encountered"),
        (
            'Fatal Python error: Aborted\n\nThread 0x1 (most recent call first):\n  File "/a.py", line 1 in wait\n\n'
            'Current thread 0x2 (most recent call first):\n  File "/lib/ops.py", line 9 in gemm',
            "Fatal Python error: Aborted (in gemm, ops.py:9)",
        ),
        (
            "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc",
            "std::bad_alloc",
        ),
        (
            "\n".join(f"Indexing.cu:15: thread: [{n},0,0] Assertion `index < size` failed." for n in range(64)),
            "Assertion `index < size` failed.",
        ),
        (
            "[2026-01-02 03:04:05 TP0] Scheduler watchdog timeout (self.soft=False)",
            "watchdog timeout (self.soft=False)",
        ),
    ],
)
def test_a_crash_outside_python(crash, expected):
    assert telling_lines(f"{crash}\n{AFTER_A_DEATH}") == expected


def test_an_error_of_native_code_keeps_its_library_s_name():
    assert telling_lines("[rank0]:[E102 group.cpp:1] thread ended: CUDA error: no room") == "CUDA error: no room"


def test_the_first_worker_to_fail_is_not_crowded_out_by_the_others():
    errors = ["torch.OutOfMemoryError: out of memory", *(f"{name}Error: a peer left" for name in "ABCD")]
    log = "".join(logged(f"Worker_{error[0]}", f"WorkerProc hit an exception.\n{traceback(error)}") for error in errors)
    assert telling_lines(log).startswith(errors[0])


def test_a_wrapper_that_quotes_the_cause_is_better_than_one_that_points():
    quoting = "RuntimeError: Worker failed with error 'no room', please check the stack trace above for the root cause"
    assert telling_lines(f"{traceback(quoting)}\n{SERVER_GIVES_UP}") == quoting


def test_a_member_of_an_exception_group():
    group = printed("  | ", traceback("ExceptionGroup: unhandled errors (1 sub-exception)")) + "  +-+------ 1 ------\n"
    assert telling_lines(group + printed("    | ", traceback("AssertionError"))) == BARE


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("argument --dtype: invalid choice: 'fp16'", "argument --dtype: invalid choice: 'fp16'"),
        (f"unrecognized arguments: --apikee {SECRET} --tokn={SECRET}", "unrecognized arguments: --apikee --tokn"),
    ],
)
def test_the_parser_s_error_without_its_usage(said, expected):
    assert telling_lines(f"usage: vllm [-h]\n   [--port PORT]\nvllm serve: error: {said}") == f"error: {expected}"


@pytest.mark.parametrize("end", [AFTER_A_DEATH, "a\nb\nc"])
def test_the_error_of_an_earlier_request_is_neither_blamed_nor_quoted(end):
    request = logged("APIServer", traceback(f"ValueError: cannot parse {SECRET}"))
    assert SECRET not in telling_lines(f'{request}INFO:  "POST /v1/completions HTTP/1.1" 400 Bad Request\n{end}')


def test_a_prompt_cannot_pose_as_a_crash():
    request = f"Received request: prompt: 'EngineCore failed to start. Fatal Python error: {SECRET}'"
    assert telling_lines(f"{request}\n{traceback('AssertionError')}") == BARE


@pytest.mark.parametrize("pick", [telling_lines, last_lines])
@pytest.mark.parametrize(
    "text",
    [
        f"https://cdn/file?Signature={SECRET}",
        f"['--api-key {SECRET}']",
        f"AWS_SECRET_ACCESS_KEY={SECRET}",
        f"{{'role': 'user', 'content': '{SECRET}'}}",
    ],
)
def test_secrets_in_a_message_are_masked(pick, text):
    assert SECRET not in pick(traceback(f"OSError: {text}"))


def test_any_part_of_a_log_in_any_order_gives_a_short_line():
    draw = random.Random(0)
    lines = [line for form in FORMATS.values() for text, _ in CAUSES.values() for line in form(text).splitlines()]
    for _ in range(300):
        start = draw.randrange(len(lines))
        part = [line[: draw.choice([None, None, 60])] for line in lines[start : start + 40] if draw.random() < 0.8]
        told = telling_lines("\n".join(part))
        assert told.isprintable()
        assert len(told) <= 906
