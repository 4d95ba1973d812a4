"""What every host runs under elastic_head.py. Each slice is a JAX program of its own.

The weights and the gradient are cut into a lane for each process of a slice. Between slices, a
process sends and receives only its own lane, so all hosts share the traffic. Within a slice, a
collective joins the lanes.
"""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.flatten_util import ravel_pytree

import checkpoint
import elastic_links
import model
from elastic_links import FAILURES, INVITATION, Address


def beat() -> None:
    """Call it only after a collective: one frozen host must silence the whole slice."""
    if path := os.environ.get("TPUSLICE_HEARTBEAT"):
        Path(path).touch()


def call_in() -> tuple[Connection, str, str]:
    """The head's command starts only once enough slices run."""
    found = None
    while True:
        with contextlib.suppress(*FAILURES):
            if not found:
                host, port, key = json.loads(INVITATION.read_text())
                found = (*elastic_links.call((host, port), key), key)
        if process_allgather(np.array(bool(found))).all() and found:
            return found
        beat()
        time.sleep(0.2)


class Worker:
    def __init__(self) -> None:
        self.mesh = jax.sharding.Mesh(jax.devices(), "data")
        self.loss_and_gradients = jax.jit(jax.value_and_grad(model.loss))
        flat, self.unravel = ravel_pytree(model.initial_weights())
        self.size = flat.size
        self.offered: dict[str, np.ndarray] = {}
        self.received: dict[int, np.ndarray] = {}  # by the serial number of the order
        self.idle_links: dict[Address, Connection] = {}
        self.answering = threading.Lock()
        self.latest = -1
        # So that the others do not wait while this slice compiles.
        self.hold(model.initial_weights())
        self.compute(0, 0, 1)
        self.head, host, self.key = call_in()
        names = ("TPUSLICE_SLICE_ID", "SLURM_JOB_ID", "SLURM_RESTART_COUNT")
        attempt = tuple(int(os.environ.get(name, "0")) for name in names)
        address = elastic_links.serve(host, self.key, self.offer)
        self.head.send((attempt, jax.process_index(), jax.process_count(), address))

    def lane_of(self, tree: model.Weights) -> np.ndarray:
        flat = np.concatenate([np.ravel(np.asarray(leaf)) for leaf in jax.tree.leaves(tree)])
        lanes = np.pad(flat, (0, -flat.size % jax.process_count())).reshape(jax.process_count(), -1)
        return np.array(lanes[jax.process_index()])

    def join_lanes(self) -> model.Weights:
        lanes = process_allgather(self.received[self.latest])
        self.received.clear()
        return dict(jax.tree.map(np.asarray, self.unravel(lanes.ravel()[: self.size])))

    def hold(self, weights: model.Weights) -> None:
        self.weights = weights
        self.offered["weights"] = self.lane_of(weights)

    def offer(self, peer: Connection) -> None:
        while True:
            peer.send(self.offered[peer.recv()])

    def pull(self, address: Address, what: str) -> np.ndarray:
        link = self.idle_links.pop(address, None) or elastic_links.call(address, self.key)[0]
        link.send(what)
        lane: np.ndarray = link.recv()
        self.idle_links[address] = link
        return lane

    def answer(self, serial: int, value: object) -> None:
        with self.answering:
            self.head.send((serial, value))

    def gather(self, serial: int, slices: list[list[Address]], what: str) -> None:
        """Sums that lane of those slices. In a thread: a frozen peer may never reply."""

        def work() -> None:
            try:
                lanes = [self.pull(addresses[jax.process_index()], what) for addresses in slices]
            except FAILURES:
                self.answer(serial, None)
            else:
                self.received[serial] = np.sum(lanes, axis=0)
                self.answer(serial, True)

        self.latest = serial
        threading.Thread(target=work, daemon=True).start()

    def compute(self, step: int, place: int, team_size: int) -> float:
        # The batch is dealt in blocks that have a row for each device.
        blocks = model.batch(step).reshape(-1, self.mesh.size, model.FEATURES)
        rows = model.spread(blocks[place::team_size].reshape(-1, model.FEATURES), self.mesh, "data")
        weights = {name: model.spread(value, self.mesh) for name, value in self.weights.items()}
        loss, gradients = self.loss_and_gradients(weights, rows)
        self.offered["gradients"] = self.lane_of(gradients)
        beat()
        return float(loss)

    def restore(self, path: Path | None) -> int:
        initial = model.initial_weights()
        step, weights = checkpoint.restore(path, initial) if path else (0, initial)
        self.hold(dict(weights))
        return step

    def save(self, path: Path, step: int) -> bool:
        if jax.process_index() == 0:
            checkpoint.save(path, step, self.weights)
        return True

    def pulse(self) -> None:
        process_allgather(np.array(True))
        beat()

    def obey(self) -> None:
        at_once: dict[str, Callable[..., object]] = {
            "compute": self.compute,
            "restore": self.restore,
            "save": self.save,
            "pulse": self.pulse,
            "adopt": lambda: self.hold(self.join_lanes()),
            "descend": lambda: self.hold(model.descend(self.weights, self.join_lanes())),
            "confirm": lambda: True,
        }
        while True:
            serial, order, *arguments = self.head.recv()
            if order == "exchange":
                self.gather(serial, arguments[0], "gradients")
            elif order == "fetch":
                self.gather(serial, arguments, "weights")
            else:
                value = at_once[order](*arguments)
                if serial is not None:
                    self.answer(serial, value)


def main() -> None:
    # It would take SIGTERM as a notice only. The head has the weights saved before the slices end.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize()
    Worker().obey()


if __name__ == "__main__":
    main()
