"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from . import SandboxError

Result = TypeVar("Result")

DEADLINE_SECONDS = 180.0
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.25


def wait_until(
    probe: Callable[[], Result | None], what: str, seconds: float = DEADLINE_SECONDS
) -> Result:
    """Returns the first true value of probe(). `what` completes "timed out waiting for ..."."""
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE_SECONDS
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise SandboxError(f"timed out after {seconds:g} s waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    return result
