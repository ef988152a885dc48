"""Runs one command and outlives all its descendants, as a PID namespace would: `python shim.py COMMAND...`.

Each byte on stdin is a signal for the command. The end of stdin kills it, and the kernel ends stdin however the owner
dies. The command's output goes to stderr; stdout is only held open, to show that this process is still there.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
PR_SET_CHILD_SUBREAPER = 36
START_ERROR = 128


def main(command):
    # Orphans become our children, also those that left the session or changed their name.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A folder's mode then holds for the command even if it runs as root, as it would for a pod's user.
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)
    try:
        leader = spawn(command)
    except OSError as error:
        print(error, file=sys.stderr)
        return START_ERROR
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: send(leader, received))
    threading.Thread(target=relay_signals, args=[leader], daemon=True).start()

    pid = None
    while pid != leader:
        pid, status = os.wait()
    kill_descendants()
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def spawn(command):
    return os.posix_spawnp(
        command[0],
        command,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)],
        setpgroup=0,
        setsigdef=[signal.SIGINT, signal.SIGPIPE, signal.SIGTERM],
    )


def relay_signals(leader):
    while byte := os.read(0, 1):
        send(leader, byte[0])
    send(leader, signal.SIGKILL)


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def kill_descendants():
    with contextlib.suppress(ChildProcessError):  # Raised when no child is left.
        while True:
            os.waitpid(-1, os.WNOHANG)
            for pid in children():
                send(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def children():
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 - pathlib would slow every start
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(pid)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
