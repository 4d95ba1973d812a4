"""A state directory that can be filled up: a small tmpfs, in a mount namespace of the run's own."""

import contextlib
import errno
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Sandbox

_MOUNT = ("mount", "--types=tmpfs", "--options=size=16m", "chaos")


def namespace_prefix() -> list[str]:
    """The words that start a command in such a namespace; none if this machine allows none."""
    prefix = ["unshare", "--mount"]
    if os.getuid() != 0:
        prefix += ["--map-current-user", "--keep-caps"]
    if not shutil.which("unshare"):
        return []
    trial = subprocess.run([*prefix, *_MOUNT, "/tmp"], capture_output=True, check=False)
    return prefix if trial.returncode == 0 else []


@contextlib.contextmanager
def small_state_disk(sandbox: Sandbox) -> Iterator[Path]:
    """What was written there is kept afterwards."""
    directory, copy = sandbox.dir / "state/tpuslice", sandbox.dir / "tmp/state"
    sandbox.stop_daemon("watch")
    shutil.copytree(directory, copy)
    sandbox.run(*_MOUNT, directory)
    shutil.copytree(copy, directory, dirs_exist_ok=True)
    sandbox.start_daemon("watch")
    try:
        yield directory
    finally:
        shutil.copy(directory / "events.log", copy)
        sandbox.run("umount", "--lazy", directory)
        shutil.copy(copy / "events.log", directory)


@contextlib.contextmanager
def filled(directory: Path) -> Iterator[None]:
    ballast = directory / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(65536))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    try:
        yield
    finally:
        ballast.unlink()
