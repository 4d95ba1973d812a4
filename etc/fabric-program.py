#!/usr/bin/python3
"""A FabricProgram to start from; docs/fabrics.md describes what it reads and prints.

It works as it stands, for hardware that needs no command to be sliced: it books slices in a ledger
and reads faults from files. Put your own commands in connect(), disconnect() and health().

    echo chip >$TPUSLICE_LEDGER/faults/tpu0003    # marks a host broken; remove the file to mend it
"""

import fcntl
import json
import os
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LEDGER = Path(os.environ.get("TPUSLICE_LEDGER", "/var/lib/tpuslice/ledger"))


def connect(wanted: Json) -> None:
    """Joins the hosts of a slice. Booking it is what lets a survey and a deform find it."""
    booking = {**wanted, "hosts": nodes_of(wanted), "state": "ACTIVE"}
    partial = LEDGER / "partial"
    partial.write_text(json.dumps(booking))
    partial.replace(LEDGER / "slices" / wanted["owner"])


def disconnect(owner: str) -> None:
    """Goes by the owner alone: the hosts may be another slice's by now."""
    (LEDGER / "slices" / owner).unlink(missing_ok=True)


def health() -> Json:
    """Only the hosts that are not healthy."""
    return {path.name: {"state": path.read_text().strip()} for path in LEDGER.glob("faults/*")}


def nodes_of(described: Json) -> list[str]:
    return [host["node"] for host in described["hosts"]]


def booked() -> list[Json]:
    return [json.loads(path.read_text()) for path in LEDGER.glob("slices/*")]


def form(request: Json) -> Json:
    for wanted in request["slices"]:
        for other in booked():
            if other["owner"] != wanted["owner"] and set(other["hosts"]) & set(nodes_of(wanted)):
                return {"error": f"{other['owner']} is in the way"}
        connect(wanted)
    return {}


def deform(request: Json) -> Json:
    for unwanted in request["slices"]:
        disconnect(unwanted["owner"])
    return {}


def survey(_request: Json) -> Json:
    hosts, slices = health(), booked()
    for each in slices:
        if broken := [node for node in each["hosts"] if node in hosts]:
            each.update(state="FAILED", message=f"{broken[0]} is broken")
    return {"hosts": hosts, "slices": slices}


def report_fault(request: Json) -> Json:
    for node in nodes_of(request):
        (LEDGER / "faults" / node).write_text("unhealthy\n")
    return {}


def main() -> None:
    actions = {"form": form, "deform": deform, "survey": survey, "report-fault": report_fault}
    if len(sys.argv) != 2 or sys.argv[1] not in actions:
        sys.exit(f"usage: {sys.argv[0]} {'|'.join(actions)} <REQUEST")
    request = json.load(sys.stdin)
    if request["version"] != 1:
        sys.exit(f"version {request['version']} of the protocol is not known")
    for part in ("slices", "faults"):
        (LEDGER / part).mkdir(parents=True, exist_ok=True)
    with (LEDGER / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # several jobs start and end at once
        print(json.dumps(actions[sys.argv[1]](request)))


if __name__ == "__main__":
    main()
