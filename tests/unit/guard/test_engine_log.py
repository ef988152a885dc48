from dflash_operator.guard.engine_log import telling_lines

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
