"""Runs the project's Makefile, as a user would from a fresh shell."""

import os
import subprocess
from pathlib import Path

from .paths import CHECKOUT

_OF_THE_CALLING_MAKE = ("MAKEFLAGS", "MAKELEVEL", "BUILD", "DESTDIR")


def make(*arguments: object, cwd: Path = CHECKOUT) -> "subprocess.CompletedProcess[str]":
    """Its errors are in stdout too."""
    return subprocess.run(
        ["make", *map(str, arguments)],
        cwd=cwd,
        env={name: value for name, value in os.environ.items() if name not in _OF_THE_CALLING_MAKE},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
