"""Training that goes on when a slice is lost, and takes it back when it returns.

tpuslice elastic --tpu-topology=4x4x4 --tpu-slices=2-4 --tpu-watchdog=5m \\
    --worker='python elastic_worker.py' python elastic_head.py --checkpoint=elastic.npz

The head says who takes part in each step, and never sees a weight. The slices keep the weights and
exchange their gradients. A step that loses a slice is dealt again, so the result is that of an
undisturbed run. A slice that joins takes the weights from another; the first take the checkpoint.
"""

import argparse
import contextlib
import itertools
import json
import os
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import checkpoint
import elastic_links
from elastic_links import INVITATION, MEMBERS, Address

POLL_SECONDS = 0.1
PULSE_SECONDS = 1

Attempt = tuple[int, int, int]  # slice id, job id, restart count


@dataclass
class Slice:
    """Each list has an item for each process."""

    links: list[Connection]
    addresses: list[Address]
    step: int | None = None  # of the weights that it holds


class Team:
    """Every process of a slice gets the same orders in the same order, as collectives need."""

    def __init__(self) -> None:
        self.callers: dict[Attempt, dict[int, tuple[Connection, Address]]] = {}
        self.slices: dict[Attempt, Slice] = {}
        self.serials = itertools.count()
        self.pulsed = 0.0
        self.minimum = 1

    def admit(self, link: Connection) -> None:
        attempt, process, n_processes, address = link.recv()
        callers = self.callers.setdefault(attempt, {})
        callers[process] = (link, address)
        if len(callers) == n_processes:
            links, addresses = zip(*(callers[each] for each in range(n_processes)), strict=True)
            self.slices.setdefault(attempt, Slice(list(links), list(addresses)))

    def present(self) -> list[Attempt]:
        """The slices that tpuslice counts as running, and that have called in."""
        members = json.loads(MEMBERS.read_text())
        self.minimum = members["min_slices"]
        running = [s for s in members["slices"] if s["state"] == "running"]
        attempts = [(s["id"], s["job"], s["restart_count"]) for s in running]
        present = [attempt for attempt in attempts if attempt in self.slices]
        # A slice that only waits for others must not look frozen to its watchdog.
        if time.monotonic() - self.pulsed > PULSE_SECONDS:
            self.pulsed = time.monotonic()
            for attempt in present:
                self.tell(attempt, "pulse")
        return present

    def tell(self, attempt: Attempt, *order: object, serial: int | None = None) -> None:
        for link in self.slices[attempt].links:
            with contextlib.suppress(OSError):
                link.send((serial, *order))

    def ask(self, orders: Mapping[Attempt, tuple[Any, ...]]) -> list[Any] | None:
        """Each slice's answer, or None if one has left or could not reach another."""
        serial, answers = next(self.serials), {}
        waiting = {link: attempt for attempt in orders for link in self.slices[attempt].links}
        for attempt, order in orders.items():
            self.tell(attempt, *order, serial=serial)
        # A dead or frozen host closes no connection, so the membership has to end the wait.
        while waiting and set(orders) <= set(self.present()):
            ready = wait(waiting, POLL_SECONDS)
            for link in [link for link in waiting if link in ready]:
                try:
                    answered, answer = link.recv()
                except (EOFError, OSError):
                    del self.slices[waiting[link]]
                    return None
                if answered == serial and answer is None:
                    time.sleep(POLL_SECONDS)
                    return None
                if answered == serial:
                    answers[waiting.pop(link)] = answer
        return None if waiting else [answers[attempt] for attempt in orders]

    def bring_up_to_date(self, team: list[Attempt], path: Path | None) -> int | None:
        """The last step that the whole team has made, or None if the team has changed."""
        holders = [(s, a) for a in team if (s := self.slices[a].step) is not None]
        if holders:
            step, source = max(holders)
        elif restored := self.ask({team[0]: ("restore", path)}):
            step, source = restored[0], team[0]
            self.slices[source].step = step
            print(f"starting after step {step}", flush=True)
        else:
            return None
        behind = [attempt for attempt in team if self.slices[attempt].step != step]
        fetch = dict.fromkeys(behind, ("fetch", self.slices[source].addresses))
        # The source may still be busy with the last step's update.
        if behind and not (self.ask({source: ("confirm",)}) and self.ask(fetch)):
            return None
        for attempt in behind:
            self.tell(attempt, "adopt")
            self.slices[attempt].step = step
            print(f"slice {attempt[0]} has step {step} from slice {source[0]}", flush=True)
        return step

    def try_step(self, team: list[Attempt], step: int) -> float | None:
        """The loss. No slice changes its weights until all have the whole gradient."""
        losses = self.ask({a: ("compute", step, place, len(team)) for place, a in enumerate(team)})
        addresses = [self.slices[attempt].addresses for attempt in team] if losses else []
        if not losses or not self.ask(dict.fromkeys(team, ("exchange", addresses))):
            return None
        for attempt in team:
            self.tell(attempt, "descend")
            self.slices[attempt].step = step
        return float(sum(losses))


@contextlib.contextmanager
def inviting_workers(team: Team) -> Iterator[None]:
    """Only who can read the invitation can join."""
    key = secrets.token_hex()
    address = elastic_links.serve(os.environ["TPUSLICE_HEAD_ADDRESS"], key, team.admit)
    with tempfile.NamedTemporaryFile("w", dir=INVITATION.parent, delete=False) as private:
        json.dump([*address, key], private)
    Path(private.name).replace(INVITATION)
    try:
        yield
    finally:
        INVITATION.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--checkpoint", type=Path, help="without one, nothing is saved")
    arguments = parser.parse_args()
    path = arguments.checkpoint and arguments.checkpoint.absolute()

    told_to_end = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told_to_end.set())
    team, saved = Team(), None
    with inviting_workers(team):
        while True:
            present = team.present()
            step = team.bring_up_to_date(present, path) if present else None
            if step is None:
                if told_to_end.wait(POLL_SECONDS) and not present:
                    return
                continue
            ends = told_to_end.is_set() or step >= arguments.steps
            if path and step != saved and (ends or step % checkpoint.EVERY == 0):
                saved = step if team.ask({present[0]: ("save", path, step)}) else saved
            elif ends:
                print(f"ending after step {step}", flush=True)
                return
            elif len(present) < team.minimum:
                time.sleep(POLL_SECONDS)
            elif (loss := team.try_step(present, step + 1)) is not None:
                ids = [attempt[0] for attempt in present]
                print(f"step {step + 1} loss {loss:.7f} slices {ids} pid {os.getpid()}", flush=True)


if __name__ == "__main__":
    main()
