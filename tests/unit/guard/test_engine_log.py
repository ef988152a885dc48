import pytest

from dflash_operator.guard.engine_log import last_lines, telling_lines

LOG = """\
\x1b[1;36m(EngineCore pid=7)\x1b[0m INFO Loading weights
(EngineCore pid=7) ERROR [core.py:9]     raise ValueError(
(EngineCore pid=7) ERROR [core.py:9] torch.OutOfMemoryError: CUDA out of memory.
(EngineCore pid=7) torch.OutOfMemoryError: CUDA out of memory.
(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.
INFO Shutting down
"""


def test_the_root_cause_is_told_once():
    assert telling_lines(LOG) == "torch.OutOfMemoryError: CUDA out of memory."


def test_a_log_with_no_error_gives_its_last_lines():
    assert telling_lines("a\nb\n\nc\nd\n") == "b | c | d"


def test_credentials_are_left_out():
    log = f"OSError: hf_{'a' * 30} at https://user:pass@host with Bearer abc.def failed"
    assert telling_lines(log) == "OSError: *** at https://***@host with Bearer *** failed"


@pytest.mark.parametrize("pick", [telling_lines, last_lines])
def test_control_codes_stay_text(pick):
    assert pick("ValueError: \x1b]0;title\x07 \x9b2J \u202e") == r"ValueError: \x1b]0;title\x07 \x9b2J \u202e"


@pytest.mark.parametrize(
    "line",
    ["non-default args: {'api_key': ['hunter2']}", "server_args=ServerArgs(x='hunter2')", "Added prompt: 'hunter2'"],
)
def test_arguments_and_prompts_are_left_out(line):
    assert last_lines(f"{line}\nValueError: no").endswith("***\nValueError: no")
    assert "hunter2" not in last_lines(line)


def test_only_the_end_of_a_long_log_is_kept():
    assert last_lines("\n".join(map(str, range(1000)))).split() == list(map(str, range(960, 1000)))
    assert len(last_lines(f"{'x' * 10_000}\n" * 100)) == 4000
