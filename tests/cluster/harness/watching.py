"""What the watcher shows of its work, and slices that no job formed."""

import json
from pathlib import Path
from typing import Any

from tpuslice_sandbox.waiting import wait_until

from .fabric import Driver, Slice
from .sandbox import Sandbox


def state_file(sandbox: Sandbox, name: str) -> Path:
    return sandbox.dir / "state/tpuslice" / name


def heartbeat(sandbox: Sandbox) -> dict[str, Any]:
    path = state_file(sandbox, "heartbeat.json")
    return dict(json.loads(path.read_text())) if path.exists() else {}


def reasons(sandbox: Sandbox) -> dict[str, str]:
    """Of the hosts that are out of service."""
    listing = sandbox.output("sinfo", "--list-reasons", "--Node", "--noheader", "--format=%N %E")
    return dict(line.split(" ", 1) for line in listing.splitlines())


def wait_for_reasons(sandbox: Sandbox, expected: dict[str, str]) -> None:
    wait_until(lambda: reasons(sandbox) == expected, f"the reasons to be {expected}")


def node_records(sandbox: Sandbox) -> dict[str, dict[str, Any]]:
    """Without their version. A host that has none is left out."""
    listing = sandbox.output("sinfo", "--Node", "--noheader", "--Format=NodeList:20,Extra:200")
    records = {}
    for host, extra in (line.split(maxsplit=1) for line in listing.splitlines()):
        if "tpuslice" in extra:
            records[host] = json.loads(extra[extra.index("{") :])["tpuslice"]
            del records[host]["v"]
    return records


def by_hand(sandbox: Sandbox, call: str, *slices: Slice) -> None:
    """Forms or deforms behind Slurm's back."""
    lines = (sandbox.dir / "tpuslice.conf").read_text().splitlines()
    with Driver(sandbox.work, lines) as driver:
        driver.must(call, *slices)


def owners(sandbox: Sandbox) -> set[str]:
    return {found["owner"] for found in sandbox.slices()}
