"""Waiting, for tests: the cluster does everything a little later."""

import time


def eventually(check, timeout=90):
    """Return the first true result of `check()`. A field that is not there yet counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        missing = None
        try:
            if result := check():
                return result
        except LookupError as error:
            missing = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {timeout} s") from missing
        time.sleep(0.2)
