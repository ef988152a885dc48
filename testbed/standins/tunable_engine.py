"""The stand-in vLLM, made to cost more with more tokens: `python -m testbed.standins.tunable_engine serve ...`.

STEP_SECONDS   a JSON list: the time of one pass at each token count. Past its end the engine runs out of memory
STARTS         a file that gets a line of JSON for each start
STUBBORN       1 gives it a worker that ignores SIGTERM
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from testbed.standins import engine

WORKER = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(120)"

if __name__ == "__main__":
    speculation = engine.parse_arguments().speculative_config or {}
    tokens, steps = speculation.get("num_speculative_tokens", 0), json.loads(os.environ["STEP_SECONDS"])
    pids = [os.getppid(), os.getpid()]
    if os.environ.get("STUBBORN"):
        worker = subprocess.Popen([sys.executable, "-c", WORKER], stdout=subprocess.PIPE)
        worker.stdout.readline()
        pids.append(worker.pid)
    start = {"tokens": tokens, "arguments": sys.argv[1:], "variables": list(os.environ), "pids": pids}
    with Path(os.environ["STARTS"]).open("a") as starts:
        print(json.dumps(start), file=starts)
    if tokens >= len(steps):
        raise MemoryError("no room for the cache")
    os.environ["STANDIN_STEP_SECONDS"] = str(steps[tokens])
    engine.main()
