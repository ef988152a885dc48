"""`python -m testbed.chaos.supervisor PID_FILE ARGUMENTS...` runs `dflashctl ARGUMENTS...` again whenever it ends.

Each life is forked after the imports, which would otherwise take most of a test's time. It starts with no memory of
the one before.
"""

import gc
import os
import sys
import time
import traceback
from pathlib import Path

import dflash_operator.cli.operator
import dflash_operator.controller.operator  # noqa: F401
from dflash_operator.cli.main import main

_MOST_LIVES = 1000


def supervise(pid_file, arguments):
    gc.freeze()
    for _ in range(_MOST_LIVES):
        if (pid := os.fork()) == 0:
            _live(Path(pid_file), arguments)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(f"supervisor: exited with status {status}", file=sys.stderr, flush=True)
        if status == 0:
            return
        time.sleep(0.5 if status > 0 else 0)


def _live(pid_file, arguments):
    status = 1
    try:
        pid_file.with_suffix(".new").write_text(str(os.getpid()))
        pid_file.with_suffix(".new").rename(pid_file)
        status = main(arguments)
    except BaseException:  # noqa: BLE001 - as the interpreter would
        traceback.print_exc()
    finally:
        os._exit(status)


if __name__ == "__main__":
    supervise(sys.argv[1], sys.argv[2:])
