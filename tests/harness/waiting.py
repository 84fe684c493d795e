"""Waiting for a condition, so that tests pass on a slow machine and are quick on a fast one."""

import time


def wait_for(condition, timeout_s=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout_s} s")
        time.sleep(0.05)
    return value
