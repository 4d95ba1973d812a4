"""Finds and ends processes by their id, never by their name."""

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class _Stat(NamedTuple):
    parent: int
    start_ticks: int


def _read_stat(pid: int) -> _Stat | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    # A zombie with more than one thread has lost only its main thread.
    if fields[0] in (b"Z", b"X") and int(fields[17]) <= 1:
        return None
    return _Stat(parent=int(fields[1]), start_ticks=int(fields[19]))


@dataclass(frozen=True)
class Process:
    """The start time tells a process from a later one that was given the same id."""

    pid: int
    start_ticks: int

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        stat = _read_stat(pid)
        return cls(pid, stat.start_ticks) if stat else None

    def is_alive(self) -> bool:
        return Process.find(self.pid) == self

    def kill(self, number: int = signal.SIGKILL) -> None:
        if self.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


def descendants(ancestors: Iterable[Process]) -> list[Process]:
    """Every living descendant of these processes, parents before their children."""
    children = defaultdict(list)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if stat := _read_stat(pid):
            children[stat.parent].append(Process(pid, stat.start_ticks))

    found = []
    generation = [ancestor for ancestor in ancestors if ancestor.is_alive()]
    while generation:
        generation = [child for parent in generation for child in children.pop(parent.pid, [])]
        found += generation
    return found
