"""Keeps a Node for each VM, with the labels that GKE gives it."""

from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus

from .clients import GROUPS, IN_ZONE, NODES, Client, Json

_ACCELERATORS = {
    "tpu7x": "tpu7x",
    "ct6e": "tpu-v6e-slice",
    "ct5p": "tpu-v5p-slice",
    "ct5lp": "tpu-v5-lite-podslice",
    "ct4p": "tpu-v4-podslice",
}
_TERMINATION = {"key": "cloud.google.com/impending-node-termination", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Partition:
    group: str
    topology: str
    is_cube: bool


class Nodes:
    def __init__(self, kubernetes: Client, compute: Client) -> None:
        self.partitions: dict[str, Partition] = {}
        self._kubernetes = kubernetes
        self._compute = compute
        self._written: dict[str, dict[str, Json]] = {}

    def update(self, group: str) -> None:
        """Makes the Nodes of one cube match its VMs."""
        partitions = read_partitions(self._compute, group)
        for key, partition in partitions.items():
            shape = partition["acceleratorTopology"]
            self.partitions[key] = Partition(group, shape, is_cube="parent" not in partition)
        listing = f"{GROUPS}/{group}/listManagedInstances"
        names = {vm["name"] for vm in self._compute.items(listing, "managedInstances", "POST")}
        written = self._written.setdefault(group, {})
        for name in written.keys() - names:
            self._kubernetes.call("DELETE", f"{NODES}/{name}", ignore=HTTPStatus.NOT_FOUND)
            del written[name]
        for name in names:
            node = _node(
                self._compute.call("GET", f"{IN_ZONE}/instances/{name}"), group, partitions
            )
            if node != written.get(name):
                self._write(name, node, is_new=name not in written)
                written[name] = node

    def _write(self, name: str, node: Json, is_new: bool) -> None:
        labels = {key: value for key, value in node["metadata"]["labels"].items() if value}
        whole = {**node, "metadata": {"name": name, "labels": labels}}
        if not (is_new and self._kubernetes.call("POST", NODES, whole, ignore=HTTPStatus.CONFLICT)):
            self._kubernetes.call("PATCH", f"{NODES}/{name}/status", {"status": node["status"]})
            self._kubernetes.call("PATCH", f"{NODES}/{name}", node)


def read_partitions(compute: Client, group: str) -> dict[str, Json]:
    reply = compute.call("GET", f"{GROUPS}/{group}/getAvailableAcceleratorTopologies")
    return dict(reply["acceleratorTopologiesInfo"])


def _node(vm: Json, group: str, partitions: dict[str, Json]) -> Json:
    """As a merge patch: None takes a label away."""
    place = vm["resourceStatus"]["physicalHostTopology"]
    window = vm["resourceStatus"].get("upcomingMaintenance", {}).get("windowStartTime")
    labels = {
        "gke-nodepool": group,
        "gke-tpu-accelerator": _ACCELERATORS[vm["machineType"].split("/")[-1].split("-")[0]],
        "gke-accelerator-topology-mode": "PROVISION_ONLY",
        "gke-spot": "true" if vm["scheduling"]["provisioningModel"] == "SPOT" else None,
        "scheduled-maintenance-time": window
        and f"{datetime.fromisoformat(window).timestamp():.0f}",
        **{f"gce-topology-{level}": place[level] for level in ("block", "subblock", "host")},
    }
    for shape, key in place["additionalAttributes"]["acceleratorTopologyIds"].items():
        labels[f"gke-tpu-partition-{shape}-id"] = key
        labels[f"gke-tpu-partition-{shape}-state"] = _state(partitions.get(key))
    ready = "True" if vm["status"] in ("RUNNING", "PENDING_STOP") else "Unknown"
    return {
        "metadata": {"labels": {f"cloud.google.com/{key}": value for key, value in labels.items()}},
        "spec": {"taints": [_TERMINATION] if vm["status"] == "PENDING_STOP" else []},
        "status": {"conditions": [{"type": "Ready", "status": ready}]},
    }


def _state(partition: Json | None) -> str:
    if not partition:
        return "INCOMPLETE"
    if partition.get("acceleratorTopologyState", {}).get("currentState") == "INCOMPLETE":
        return "INCOMPLETE"
    if partition["instancesHealth"] != "ALL_HEALTHY":
        return "UNHEALTHY"
    return str(partition["acceleratorTopologyHealth"])
