"""The daemon that plays Google's controllers: python3 -m tpuslice_sandbox.gke.controller DIR DIR.

The first directory is the sandbox of kube-apiserver and the second that of the emulator.
"""

import logging
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

from ..layout import Layout
from .clients import GROUPS, SLICES, ApiError, Client, Json, compute_client, kubernetes_client
from .formations import plan_formation
from .nodes import Nodes
from .slices import Slice

_RETRY_SECONDS = 0.2


class Controller:
    def __init__(self, kubernetes: Client, compute: Client) -> None:
        self._kubernetes = kubernetes
        self._compute = compute
        self._nodes = Nodes(kubernetes, compute)
        self._slices: dict[str, Slice] = {}  # by uid
        self._lock = threading.Lock()
        self._n_events = -1  # so that the first request does not wait
        self.stale_groups = {group["name"] for group in compute.items(GROUPS)}

    def follow_hardware(self) -> None:
        """One round. Real controllers poll; the emulator's events say when that is worth it."""
        news = self._compute.call("GET", f"/emulator/events?after={self._n_events}")
        self._n_events = news["next"]
        if {event["kind"] for event in news["events"]} == {"fault"}:
            time.sleep(_RETRY_SECONDS)  # or each failing poll would cause the next at once
        self.stale_groups.update(event["cube"] for event in news["events"] if "cube" in event)
        with self._lock:
            for group in sorted(self.stale_groups):
                try:
                    self._nodes.update(group)
                    self.stale_groups.remove(group)
                except ApiError as error:
                    logging.warning("node pool %s: %s", group, error)
            for known in self._slices.values():
                known.advance()

    def follow_slices(self) -> None:
        while True:
            try:
                listed = self._kubernetes.call("GET", SLICES)
                for uid in self._slices.keys() - {s["metadata"]["uid"] for s in listed["items"]}:
                    self._forget(uid)
                for resource in listed["items"]:
                    self._notice(resource)
                for event in self._kubernetes.watch(SLICES, listed["metadata"]["resourceVersion"]):
                    if event["type"] == "DELETED":
                        self._forget(event["object"]["metadata"]["uid"])
                    else:
                        self._notice(event["object"])
            except ApiError as error:
                logging.warning("%s", error)
                time.sleep(_RETRY_SECONDS)

    def _notice(self, resource: Json) -> None:
        uid, name = resource["metadata"]["uid"], resource["metadata"]["name"]
        plan = partial(
            plan_formation, self._compute, name, resource["spec"], self._nodes.partitions
        )
        with self._lock:
            known = self._slices.setdefault(uid, Slice(self._kubernetes, resource, plan))
            known.resource = resource
            known.advance()

    def _forget(self, uid: str) -> None:
        with self._lock:
            self._slices.pop(uid, None)


def main(kubernetes: Layout, emulator: Layout) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    threading.excepthook = _end_process
    controller = Controller(kubernetes_client(kubernetes), compute_client(emulator))
    while controller.stale_groups:
        controller.follow_hardware()
    threading.Thread(target=controller.follow_slices, daemon=True).start()
    (emulator / "emulator/followed").touch()
    while True:
        controller.follow_hardware()


def _end_process(failure: threading.ExceptHookArgs) -> None:
    """Half a controller would only make its clients time out."""
    logging.critical("cannot follow the Slices", exc_info=failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    main(*(Layout(Path(directory)) for directory in sys.argv[1:]))
