"""The Compute Engine calls behind one Slice.

Forming and deforming are generators that yield whenever they must wait, so one thread serves every
Slice. Both may be run again from the start, and neither leaves an operation in flight.
"""

import abc
import contextlib
from collections.abc import Iterator
from http import HTTPStatus

from .clients import GROUPS, IN_REGION, ApiError, Client, Json
from .nodes import Partition, read_partitions

Steps = Iterator[None]
_Change = tuple[str, str, Json | None]


class Formation(abc.ABC):
    def __init__(self, compute: Client, name: str) -> None:
        self._compute = compute
        self._name = name

    @abc.abstractmethod
    def form(self) -> Steps: ...

    @abc.abstractmethod
    def deform(self) -> Steps: ...

    @abc.abstractmethod
    def state(self) -> tuple[str, str]:
        """As Compute Engine names it, with the error of a failed slice."""

    def _change(self, *changes: _Change) -> Steps:
        """Starts all and waits for all. Raises every failure as one, and undoes nothing."""
        operations, failures = {}, []
        for method, path, body in changes:
            target = path.split("/", 7)[-1]
            done = HTTPStatus.NOT_FOUND if method == "DELETE" else HTTPStatus.CONFLICT
            try:
                if operation := self._compute.call(method, path, body, ignore=done):
                    link = operation["selfLink"]
                    operations[link[link.index("/compute/") :]] = target
            except ApiError as error:
                failures.append(ApiError(f"{target}: {error}", error.status))
        for path, target in operations.items():
            while (operation := self._poll(path)).get("status") != "DONE":
                yield
            if "error" in operation:
                status = operation["httpErrorStatusCode"]
                failures.append(ApiError(f"{target}: {_message(operation)}", status))
        if failures:
            raise ApiError("; ".join(map(str, failures)), failures[0].status)

    def _poll(self, path: str) -> Json:
        with contextlib.suppress(ApiError):
            return self._compute.call("GET", path)
        return {}


class SubSlice(Formation):
    def __init__(self, compute: Client, name: str, key: str, group: str) -> None:
        super().__init__(compute, name)
        self._key = key
        self._group = group

    def form(self) -> Steps:
        yield from self._order("ACTIVATE")

    def deform(self) -> Steps:
        if self.state()[0] != "INACTIVE":
            yield from self._order("DEACTIVATE")
        while self.state()[0] != "INACTIVE":
            yield

    def state(self) -> tuple[str, str]:
        partition = read_partitions(self._compute, self._group).get(self._key, {})
        state = partition.get("acceleratorTopologyState", {})
        if state.get("externalId") != self._name:
            return "INACTIVE", ""
        return state["currentState"], _message(state)

    def _order(self, action: str) -> Steps:
        orders = {self._key: {"action": action, "externalId": self._name}}
        path = f"{GROUPS}/{self._group}/configureAcceleratorTopologies"
        yield from self._change(("POST", path, {"acceleratorTopologyConfigurations": orders}))


class SuperSlice(Formation):
    def __init__(self, compute: Client, name: str, topology: str, keys: dict[str, str]) -> None:
        """`keys` has each group's partition id."""
        super().__init__(compute, name)
        self._topology = topology
        self._keys = keys
        self._policy = f"{IN_REGION}/resourcePolicies/{name}"
        self._multi_mig = f"{IN_REGION}/multiMigs/{name}"

    def form(self) -> Steps:
        workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": self._topology}
        policy = {"name": self._name, "workloadPolicy": workload}
        multi_mig = {"name": self._name, "resourcePolicies": {"workloadPolicy": self._policy}}
        yield from self._change(("POST", f"{IN_REGION}/resourcePolicies", policy))
        yield from self._change(("POST", f"{IN_REGION}/multiMigs", multi_mig))
        try:
            yield from self._point(list(self._keys), self._multi_mig)
        except ApiError as error:
            attached = ", ".join(self._keys[group] for group in self._members())
            message = f"currently attached partition ID(s) {attached}: {error}"
            raise ApiError(message, error.status) from error

    def deform(self) -> Steps:
        if self.state()[0].startswith("ACTIV"):
            yield from self._point(self._members()[:1], None)
        while self.state()[0] == "DEACTIVATING":
            yield
        if self.state()[0] != "MMIGNotFound":
            yield from self._point(self._members(), None)
            yield from self._change(("DELETE", self._multi_mig, None))
        yield from self._change(("DELETE", self._policy, None))

    def state(self) -> tuple[str, str]:
        multi_mig = self._compute.call("GET", self._multi_mig, ignore=HTTPStatus.NOT_FOUND)
        if not multi_mig:
            return "MMIGNotFound", ""
        (applied,) = multi_mig["status"]["appliedAcceleratorTopologies"]
        last_check = applied.get("acceleratorTopologyStateLastCheck", {})
        return applied["acceleratorTopologyState"], _message(last_check)

    def _members(self) -> list[str]:
        members = self._compute.items(f"{self._multi_mig}/multiMigMembers")
        return [member["status"]["instanceGroupManager"].split("/")[-1] for member in members]

    def _point(self, groups: list[str], multi_mig: str | None) -> Steps:
        body = {"multiMig": multi_mig}
        yield from self._change(*[("PATCH", f"{GROUPS}/{group}", body) for group in groups])


def plan_formation(
    compute: Client, name: str, spec: Json, partitions: dict[str, Partition]
) -> Formation:
    """Raises ValueError for what Google's controller refuses before it calls Compute Engine."""
    keys, topology = spec["partitionIds"], spec["topology"]
    if unknown := [key for key in keys if key not in partitions]:
        raise ValueError(f"no node has the partition id {unknown[0]}")
    chosen = [partitions[key] for key in keys]
    if all(partition.is_cube for partition in chosen):
        return SuperSlice(compute, name, topology, {partitions[key].group: key for key in keys})
    if len(chosen) > 1 or chosen[0].topology != topology:
        raise ValueError(f"the partitions do not make up the topology {topology}")
    return SubSlice(compute, name, keys[0], chosen[0].group)


def _message(holder: Json) -> str:
    return "; ".join(error["message"] for error in holder.get("error", {}).get("errors", []))
