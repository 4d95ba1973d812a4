"""Claims a directory for a new sandbox, and gives it a name that Slurm can use."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import SandboxError
from .daemons import Daemon, Daemons
from .layout import Layout, write_record

_DIRECTORIES = ("emulator", "fabric", "hosts", "munge", "run", "spool", "state")
# Users put files of their own in these, so they are never removed as a whole.
_SHARED_DIRECTORIES = ("log", "scripts", "tmp")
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
        try:
            for name in _DIRECTORIES:
                (layout / name).mkdir()
            for name in _SHARED_DIRECTORIES:
                with contextlib.suppress(FileExistsError):
                    (layout / name).mkdir()
                    if name == "tmp" and os.getuid() == 0:
                        (layout / name).chmod(0o1777)
            yield
        finally:
            write_record(layout.manifest, {"hosts": hosts, "made": _present(layout)})
    finally:
        os.close(lock)


def _present(layout: Layout) -> list[str]:
    names = (*_DIRECTORIES, *_SHARED_DIRECTORIES, *_OTHER_ENTRIES)
    return [name for name in names if os.path.lexists(layout / name)]


def _put_aside_if_edited(layout: Layout, name: str) -> bool:
    """The manifest is the last file that `up` writes, so a later change is the user's."""
    path = layout / name
    if not name.endswith(".conf") or path.lstat().st_ctime_ns <= layout.manifest.stat().st_mtime_ns:
        return False
    copies = (layout / f"{name}.edited{number}" for number in itertools.count(1))
    path.rename(next(copy for copy in copies if not os.path.lexists(copy)))
    return True


def _clear(layout: Layout) -> None:
    present = _present(layout)
    # An `up` that was killed did not get to list what it made.
    made = layout.read_manifest().get("made", present) if layout.manifest.exists() else []
    daemons = Daemons(layout)
    if made and daemons.any_alive():
        raise SandboxError(f"a sandbox is running in {layout.root}; take it down first")
    for name in present:
        if name not in made:
            raise SandboxError(f"{layout / name} is in the way; choose an empty or new directory")
    present = [name for name in present if not _put_aside_if_edited(layout, name)]
    for daemon in daemons.names():
        for log in (layout.log(daemon), layout.log(daemon).with_suffix(".stderr")):
            log.unlink(missing_ok=True)
    for path in (layout / name for name in present if name not in _SHARED_DIRECTORIES):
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
