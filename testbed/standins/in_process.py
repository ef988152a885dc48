"""A stand-in engine on a thread of the test's own process."""

import contextlib
import threading

from testbed.standins.fake_sglang import server as sglang
from testbed.standins.fake_vllm import server as vllm
from testbed.standins.fake_vllm.model import Model
from testbed.standins.repos import write_drafter, write_target

SERVERS = {"vllm": vllm.Server, "sglang": sglang.Server}


@contextlib.contextmanager
def engine_in_process(folder, engine, speculating=True, max_length=None, api_key=None, dies=False, step_seconds=0):
    """Yield the server and its URL."""
    drafter = {"method": "dflash", "model": write_drafter(folder / "d"), "num_speculative_tokens": 7}
    model = Model(write_target(folder / "t"), drafter if speculating else None, max_length)
    with SERVERS[engine](("127.0.0.1", 0), model, ["m"], api_key, step_seconds, dies) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server, f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
