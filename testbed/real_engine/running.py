"""Starts an engine, real or stand-in, on loopback and talks to it."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import time

from prometheus_client.parser import text_string_to_metric_families

START_SECONDS = 600
REPLY_SECONDS = 300


class RunningEngine:
    def __init__(self, process, port, api_key):
        self.process = process
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.api_key = api_key

    @contextlib.contextmanager
    def open(self, path, body=None, key=None):
        """Yield the response as it arrives. `key` replaces the right API key; an empty one sends none."""
        key = self.api_key if key is None else key
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, REPLY_SECONDS)) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            yield connection.getresponse()

    def call(self, path, body=None, key=None):
        """Return the status and the body, decoded if it is JSON."""
        with self.open(path, body, key) as response:
            text = response.read().decode()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.loads(text) if is_json else text

    def samples(self):
        _, page = self.call("/metrics")
        return [sample for family in text_string_to_metric_families(page) for sample in family.samples]

    def is_healthy(self):
        with contextlib.suppress(ConnectionError):
            return self.call("/health")[0] == 200
        return False


@contextlib.contextmanager
def running_engine(command, environment, log):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--host=127.0.0.1", f"--port={port}"],
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        engine = RunningEngine(process, port, environment.get("VLLM_API_KEY"))
        deadline = time.monotonic() + START_SECONDS
        while not engine.is_healthy():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The engine did not start:\n{log.read_text()[-5000:]}")
            time.sleep(0.1)
        yield engine
    finally:
        # The whole group, since vLLM's engine core is a process of its own.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
