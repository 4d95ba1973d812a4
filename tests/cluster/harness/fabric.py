"""lib/fabric without Slurm, through the program that tests/fabric/driver.c makes."""

import json
import os
import resource
import select
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tpuslice_sandbox.emulator import PROJECT, ZONE, Emulator
from tpuslice_sandbox.waiting import DEADLINE_SECONDS

from .paths import BUILD

Slice = dict[str, Any]
Result = dict[str, Any]


def hosts(first: int, count: int) -> list[str]:
    return [f"tpu{number:04}" for number in range(first, first + count)]


def slice_of(owner: str, topology: str, first_host: int = 0) -> Slice:
    chips = 1
    for axis in topology.split("x"):
        chips *= int(axis)
    return {"owner": owner, "topology": topology, "hosts": hosts(first_host, chips // 4)}


def inventory_of(world: Mapping[str, Any]) -> list[str]:
    """The lines of tpuslice.conf for an emulator's world."""
    lines = []
    for pod in world["pods"]:
        lines.append(f"Pod={pod['name']} Generation={pod['generation']}")
        for cube in pod["cubes"]:
            lines.append(f"Cube={cube['name']} Pod={pod['name']} Nodes={','.join(cube['hosts'])}")
    return lines


def compute_settings(directory: Path, emulator: Emulator) -> list[str]:
    return [
        f"ComputeEndpoint={emulator.url}/compute/beta",
        f"Project={PROJECT} Zone={ZONE}",
        f"TokenFile={directory}/token",
    ]


class Driver:
    """One process with one fabric handle. Drivers in one directory share their state."""

    def __init__(
        self, directory: Path, lines: Iterable[str], env: Mapping[str, str] | None = None
    ) -> None:
        self.config, self.state = directory / "tpuslice.conf", directory / "state"
        self.config.write_text("".join(f"{line}\n" for line in lines))
        self.state.mkdir(exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.process = subprocess.Popen(
            [BUILD / "tests/fabric-driver", self.config, self.state],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**inherited, **(env or {})},
            text=True,
            restore_signals=False,  # leaves SIGXFSZ ignored, for fill_disk
        )
        self.call("start")  # answered once the configuration has been read

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.kill()
        self.process.communicate(timeout=DEADLINE_SECONDS)
        assert self.process.returncode in (0, -9)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def fill_disk(self) -> None:
        """From now on it can write no byte to any file."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (0, 0))

    def send(self, call: str, *slices: Slice, seconds: int = 120, **more: object) -> None:
        assert self.process.stdin
        request = {"call": call, "slices": slices, "seconds": seconds, **more}
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def has_answered(self, seconds: float = 0) -> bool:
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def receive(self) -> Result:
        """Always has "status" and "error"."""
        assert self.process.stdout
        assert self.has_answered(DEADLINE_SECONDS), "the driver does not answer"
        return dict(json.loads(self.process.stdout.readline()))

    def call(self, call: str, *slices: Slice, **more: Any) -> Result:
        self.send(call, *slices, **more)
        return self.receive()

    def must(self, call: str, *slices: Slice, **more: Any) -> Result:
        result = self.call(call, *slices, **more)
        assert result["status"] == "ok", result["error"]
        return result
