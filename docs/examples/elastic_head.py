"""Training that goes on when a slice is lost, and takes it back when it returns.

tpuslice elastic --tpu-topology=4x4x4 --tpu-slices=2-4 \\
    --worker='python elastic_worker.py' python elastic_head.py --checkpoint=elastic.npz

The head keeps the weights, and deals each batch out among the slices that are there. A step that
loses a slice is dealt again, so the result is that of an undisturbed run. A head that
starts again goes on from its checkpoint.
"""

import argparse
import contextlib
import json
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path

import checkpoint
import model

MEMBERS = Path(os.environ["TPUSLICE_MEMBERS"])
INVITATION = Path(f"{MEMBERS}.invitation")
POLL_SECONDS = 0.2

Attempt = tuple[int, int, int]  # slice id, job id, restart count
Share = tuple[float, model.Weights]  # of the loss and of the gradients

links: dict[Attempt, Connection] = {}


def admit(listener: Listener) -> None:
    while True:
        with contextlib.suppress(AuthenticationError, EOFError, OSError):
            link = listener.accept()
            links[link.recv()] = link


@contextlib.contextmanager
def inviting_workers() -> Iterator[None]:
    """Only who can read the invitation can join."""
    key = secrets.token_hex()
    address = (os.environ["TPUSLICE_HEAD_ADDRESS"], 0)
    listener = Listener(address, backlog=256, authkey=key.encode())
    threading.Thread(target=admit, args=[listener], daemon=True).start()
    with tempfile.NamedTemporaryFile("w", dir=INVITATION.parent, delete=False) as private:
        json.dump([*listener.address, key], private)
    Path(private.name).replace(INVITATION)
    try:
        yield
    finally:
        INVITATION.unlink()


def present() -> list[Attempt]:
    """The slices that tpuslice counts as running, and that have called in."""
    slices = json.loads(MEMBERS.read_text())["slices"]
    running = [(s["id"], s["job"], s["restart_count"]) for s in slices if s["state"] == "running"]
    return [attempt for attempt in running if attempt in links]


def receive(attempt: Attempt) -> Share | None:
    """A dead host closes no connection, so the membership has to end the wait."""
    with contextlib.suppress(EOFError, OSError):
        while attempt in present():
            if links[attempt].poll(POLL_SECONDS):
                share: Share = links[attempt].recv()
                return share
    links.pop(attempt).close()
    return None


def try_step(step: int, weights: model.Weights, team: list[Attempt]) -> list[Share] | None:
    for place, attempt in enumerate(team):
        with contextlib.suppress(OSError):
            links[attempt].send((step, place, len(team), weights))
    shares = [share for attempt in team if (share := receive(attempt))]
    return shares if len(shares) == len(team) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--checkpoint", type=Path, help="without one, nothing is saved")
    arguments = parser.parse_args()
    path, steps = arguments.checkpoint, arguments.steps

    weights = model.initial_weights()
    done, weights = checkpoint.restore(path, weights) if path else (0, weights)
    step = done + 1
    with inviting_workers():
        while step <= steps:
            team = present()
            if len(team) < int(os.environ["TPUSLICE_MIN_SLICES"]):
                time.sleep(POLL_SECONDS)
            elif shares := try_step(step, weights, team):
                gradients = {name: sum(part[name] for _, part in shares) for name in weights}
                weights = model.descend(weights, gradients)
                if path and (step % checkpoint.EVERY == 0 or step == steps):
                    checkpoint.save(path, step, weights)
                loss, ids = sum(part for part, _ in shares), [attempt[0] for attempt in team]
                print(f"step {step} loss {loss:.7f} slices {ids} pid {os.getpid()}", flush=True)
                step += 1


if __name__ == "__main__":
    main()
