"""Prints what the demo does, and what the cluster answers."""

import shutil
import sys
import textwrap
import time

_QUIET_SECONDS = 20
_GIST_CHARACTERS = 150


class Narrator:
    def __init__(self):
        self._began = self._spoke = time.monotonic()
        self._printed = set()

    def heading(self, text):
        self._print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n== {text}")

    def say(self, text, indent=""):
        width = min(shutil.get_terminal_size().columns, 110)
        self._print(textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False))

    def progress(self, text):
        self._print(f"  [{self.elapsed}] {text}")

    def command(self, command, output):
        self._print(f"$ {command}\n{output.rstrip()}".rstrip())

    def follow(self, deployment, status):
        """Print the resource's new Events, and a sign of life when there are none."""
        for event in deployment.events():
            if (name := event["metadata"]["name"]) not in self._printed:
                self._printed.add(name)
                self.progress(
                    f"{event['reason']}: {textwrap.shorten(event['message'], _GIST_CHARACTERS, placeholder=' ...')}"
                )
        if time.monotonic() > self._spoke + _QUIET_SECONDS:
            self.progress(f"still {status.get('phase', 'waiting')}")

    @property
    def elapsed(self):
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        return f"{minutes}:{seconds:02}"

    def _print(self, text):
        self._spoke = time.monotonic()
        print(text, flush=True)
