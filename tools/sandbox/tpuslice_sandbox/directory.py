"""Claims a directory for a new sandbox, and gives it a name that Slurm can use."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import SandboxError
from .daemons import Daemon, Daemons
from .layout import Layout, write_record

_DIRECTORIES = (
    "emulator",
    "fabric",
    "hosts",
    "log",
    "munge",
    "run",
    "scripts",
    "spool",
    "state",
    "tmp",
)
_OTHER_ENTRIES = (
    *("cgroup.conf", "env", "installation", "plugstack.conf", "slurm.conf", "token"),
    *("tpuslice.conf", "tpuslice.slurm.conf"),
)
_SOCKET_PATH_BYTES = 107


@contextlib.contextmanager
def claimed(layout: Layout, hosts: list[str]) -> Iterator[None]:
    """Empties the directory of an earlier sandbox's files, and keeps a second `up` out of it."""
    layout.root.mkdir(parents=True, exist_ok=True)
    lock = os.open(layout.root, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _clear(layout)
        write_record(layout.manifest, {"hosts": hosts})
        for name in _DIRECTORIES:
            (layout / name).mkdir()
        (layout / "tmp").chmod(0o1777)
        yield
    finally:
        os.close(lock)


def _clear(layout: Layout) -> None:
    in_the_way = [layout / name for name in (*_DIRECTORIES, *_OTHER_ENTRIES)]
    in_the_way = [path for path in in_the_way if os.path.lexists(path)]
    if layout.manifest.exists():
        layout.read_manifest()
    elif in_the_way:
        raise SandboxError(f"{in_the_way[0]} is in the way; choose an empty or new directory")
    if Daemons(layout).any_alive():
        raise SandboxError(f"a sandbox is running in {layout.root}; take it down first")
    for path in in_the_way:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def needs_alias(root: Path, hosts: list[str]) -> bool:
    """Whether the path is too long for slurmstepd's sockets, or would confuse slurm.conf."""
    host = max(hosts, key=len)
    longest_socket = root / f"spool/{host}/{host}_67108863.4294967291.4294967294"
    is_plain = re.fullmatch(r"[\w/.+@-]+", str(root), re.ASCII)
    return not is_plain or len(str(longest_socket)) > _SOCKET_PATH_BYTES


def make_alias(layout: Layout) -> Layout:
    """A short name that needs no link outside: the working directory of an idle process."""
    daemons = Daemons(layout)
    daemons.start(Daemon("anchor", ["sleep", "infinity"]))
    anchor = daemons.running("anchor")
    if not anchor:
        raise SandboxError(f"cannot give {layout.root} a shorter name; choose a short, plain path")
    return Layout(Path(f"/proc/{anchor.pid}/cwd"))
