"""Starts the Jobs' commands by forking a process that has already imported them, since that is most of their cost.

`python -P warm_start.py serve SOCKET` is that process. `python -I -S warm_start.py run SOCKET ARGUMENTS...` acts as
`dflashctl ARGUMENTS...`: the fork gets its environment, folder, output and SIGTERM, and ends when it does.
"""

import marshal
import os
import signal
import socket
import sys

SUBCOMMANDS = ("check", "fetch", "look", "trial")
_KILLED = 128 + signal.SIGKILL


def run(address, *arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(address)
        folder = os.open(".", os.O_RDONLY)
        socket.send_fds(link, [marshal.dumps((list(arguments), dict(os.environ)))], [0, 1, 2, folder])
        signal.signal(signal.SIGTERM, lambda number, _frame: link.send(bytes([number])))
        try:
            return (link.recv(1) or [_KILLED])[0]
        except ConnectionError:
            return _KILLED


def serve(address):
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen(64)
    _load()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        link, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _be_dflashctl(link)
        link.close()


def _load():
    import gc
    import importlib

    from dflash_operator.api.model import Model
    from dflash_operator.cli import main

    for name in main.SUBCOMMANDS.keys() & SUBCOMMANDS:
        importlib.import_module(f"dflash_operator.cli.{name}")
    for name in ("dflash_operator.models.hub", "httpcore2"):  # Imported on first use.
        importlib.import_module(name)
    models = [Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    gc.freeze()


def _be_dflashctl(link):
    import importlib
    import threading
    import traceback

    from huggingface_hub import constants

    from dflash_operator.cli.main import main

    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request, (*streams, folder), _, _ = socket.recv_fds(link, 2**20, 4)
        arguments, environment = marshal.loads(request)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.fchdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        importlib.reload(constants)  # It reads the environment on import, and would call the real hub.
        threading.Thread(target=_relay_signals, args=[link], daemon=True).start()
        status = main(arguments)
    except SystemExit as ended:
        status = ended.code
    except Exception:  # noqa: BLE001 - as the interpreter would
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            link.send(bytes([status]))
        finally:
            os._exit(0)


def _relay_signals(link):
    try:
        while number := link.recv(1):
            os.kill(os.getpid(), number[0])
    finally:
        os._exit(0)


if __name__ == "__main__":
    sys.exit({"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:]))
