"""The site program of a sandbox: `bridge.py PORT TOKEN_FILE ACTION` acts on the emulator.

It is FabricProgram and StaticHealthProgram, so that faults and slices of every pod are in one
place. It runs at each look of the watcher, and therefore imports nothing of the sandbox.
"""

import http.client
import json
import sys
import time
from typing import Any

Json = dict[str, Any]

_HOSTS_PER_CUBE = 16
_POLL_SECONDS = 0.05
_FAULTS = {"FAILURE_TPU": "chip", "FAILURE_MEMORY": "hbm", "FAILURE_NETWORK": "link"}
_NOT_RUNNING = {"PENDING_STOP": "preempting"}
_ZONE = "/compute/beta/projects/sandbox/zones/us-central1-a"
_REGION_LINK = "projects/sandbox/regions/us-central1"
_REGION = f"/compute/beta/{_REGION_LINK}"


class RefusalError(Exception):
    def __init__(self, message: str, blamed: list[str]) -> None:
        super().__init__(message)
        self.reply = {"error": message, "blamed": blamed}


class Bridge:
    def __init__(self, port: int, token: str) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def form(self, request: Json) -> Json:
        for wanted in request["slices"]:
            if len(wanted["hosts"]) >= _HOSTS_PER_CUBE:
                self._join_cubes(wanted)
            elif not self._find(wanted["owner"]):
                self._configure(wanted, "ACTIVATE")
        return {}

    def deform(self, request: Json) -> Json:
        for unwanted in request["slices"]:
            found = self._find(unwanted["owner"])
            if found and len(unwanted["hosts"]) >= _HOSTS_PER_CUBE:
                self._part_cubes(unwanted["owner"])
            elif found and found["state"] != "DEACTIVATING":
                self._configure(unwanted, "DEACTIVATE")
        return {}

    def survey(self, request: Json) -> Json:
        instances = {each["name"]: each for each in self._list(f"{_ZONE}/instances")}
        groups = {host["group"] for host in request["hosts"]}
        degraded = {group for group in groups if self._is_degraded(group)}
        hosts = {
            host["node"]: _health(instances.get(host["instance"]))
            | {"degraded": host["group"] in degraded}
            for host in request["hosts"]
        }
        slices = self._send("GET", "/emulator/slices")
        for each in slices:
            each["state"] = each["state"].replace("INCOMPLETE", "ACTIVATING")
        return {"hosts": hosts, "slices": slices}

    def report_fault(self, request: Json) -> Json:
        reason = {"behavior": "CHIP_ERROR", "description": request["description"]}
        report = {"disruptionSchedule": "IMMEDIATE", "faultReasons": [reason]}
        instance = request["hosts"][0]["instance"]
        self._change("POST", f"{_ZONE}/instances/{instance}/reportHostAsFaulty", report)
        return {}

    def _send(self, method: str, path: str, body: object = None) -> Any:
        """None for what does not exist or exists already."""
        text = None if body is None else json.dumps(body)
        self._connection.request(method, path, text, self._headers)
        reply = self._connection.getresponse()
        content = json.load(reply)
        if reply.status in (http.HTTPStatus.NOT_FOUND, http.HTTPStatus.CONFLICT):
            return None
        if reply.status != http.HTTPStatus.OK:
            raise RefusalError(content["error"]["message"], [])
        return content

    def _list(self, path: str) -> list[Json]:
        page = self._send("GET", path) or {}
        items = list(page.get("items", []))
        while token := page.get("nextPageToken"):
            page = self._send("GET", f"{path}?pageToken={token}")
            items += page.get("items", [])
        return items

    def _change(self, method: str, path: str, body: object = None) -> None:
        operation = self._send(method, path, body)
        scope = _ZONE if path.startswith(_ZONE) else _REGION
        while operation and operation["status"] != "DONE":
            operation = self._send("POST", f"{scope}/operations/{operation['name']}/wait")
            time.sleep(0 if operation["status"] == "DONE" else _POLL_SECONDS)
        if operation and "error" in operation:
            raise RefusalError(operation["error"]["errors"][0]["message"], [])

    def _find(self, owner: str) -> Json | None:
        slices = self._send("GET", "/emulator/slices")
        return next((each for each in slices if each["owner"] == owner), None)

    def _partitions(self, group: str) -> Json:
        path = f"{_ZONE}/instanceGroupManagers/{group}/getAvailableAcceleratorTopologies"
        return dict((self._send("GET", path) or {}).get("acceleratorTopologiesInfo", {}))

    def _is_degraded(self, group: str) -> bool:
        healths = (each["acceleratorTopologyHealth"] for each in self._partitions(group).values())
        return "DEGRADED" in healths

    def _configure(self, described: Json, action: str) -> None:
        owner, host = described["owner"], described["hosts"][0]
        if action == "DEACTIVATE":
            partition = next(
                key
                for key, each in self._partitions(host["group"]).items()
                if each.get("acceleratorTopologyState", {}).get("externalId") == owner
            )
        elif instance := self._send("GET", f"{_ZONE}/instances/{host['instance']}"):
            attributes = instance["resourceStatus"]["physicalHostTopology"]["additionalAttributes"]
            partition = attributes["acceleratorTopologyIds"][described["topology"]]
        else:
            raise RefusalError(f"{host['instance']} does not exist", [host["node"]])
        self._change(
            "POST",
            f"{_ZONE}/instanceGroupManagers/{host['group']}/configureAcceleratorTopologies",
            {
                "acceleratorTopologyConfigurations": {
                    partition: {"action": action, "externalId": owner}
                }
            },
        )

    def _members(self, owner: str) -> list[str]:
        members = self._list(f"{_REGION}/multiMigs/{owner}/multiMigMembers")
        return [each["status"]["instanceGroupManager"].rpartition("/")[2] for each in members]

    def _set_multi_mig(self, group: str, link: str | None) -> None:
        self._change("PATCH", f"{_ZONE}/instanceGroupManagers/{group}", {"multiMig": link})

    def _join_cubes(self, wanted: Json) -> None:
        owner = wanted["owner"]
        workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": wanted["topology"]}
        policies = {"workloadPolicy": f"{_REGION_LINK}/resourcePolicies/{owner}"}
        self._change(
            "POST", f"{_REGION}/resourcePolicies", {"name": owner, "workloadPolicy": workload}
        )
        self._change("POST", f"{_REGION}/multiMigs", {"name": owner, "resourcePolicies": policies})
        groups = {host["group"] for host in wanted["hosts"]}
        for group in sorted(groups - set(self._members(owner))):
            try:
                self._set_multi_mig(group, f"{_REGION_LINK}/multiMigs/{owner}")
            except RefusalError as refusal:
                nodes = [host["node"] for host in wanted["hosts"] if host["group"] == group]
                raise RefusalError(str(refusal), nodes) from refusal

    def _part_cubes(self, owner: str) -> None:
        """One at a time, each after the last has taken effect, so the first is the pivot."""
        while True:
            while (self._find(owner) or {}).get("state") == "DEACTIVATING":
                time.sleep(_POLL_SECONDS)
            if not (members := self._members(owner)):
                break
            self._set_multi_mig(members[0], None)
        self._change("DELETE", f"{_REGION}/multiMigs/{owner}")
        self._change("DELETE", f"{_REGION}/resourcePolicies/{owner}")


def _health(instance: Json | None) -> Json:
    if not instance:
        return {"state": "missing"}
    if instance["status"] != "RUNNING":
        return {"state": _NOT_RUNNING.get(instance["status"], "missing")}
    notice = instance["resourceStatus"].get("upcomingMaintenance")
    if notice and "windowStartTime" in notice:
        return {"state": "maintenance", "maintenance": notice["windowStartTime"]}
    return {"state": _FAULTS[notice["maintenanceReasons"][0]] if notice else "healthy"}


def main() -> None:
    port, token_file, action = sys.argv[1:]
    with open(token_file) as token:
        bridge = Bridge(int(port), token.read().strip())
    try:
        reply = getattr(bridge, action.replace("-", "_"))(json.load(sys.stdin))
    except RefusalError as refusal:
        reply = refusal.reply
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
