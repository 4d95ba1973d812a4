"""How forming, surveying and discovering grow with size, when every request takes 100 ms.

Forms a slice of 2 cubes and one of 144 in turn, each from a new process as a prolog would. Then
discovers that pod, and surveys ten such pods as the watcher would.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import BUILD
from harness.emulator import bare_emulator, world_of
from harness.fabric import Driver, compute_settings, inventory_of, slice_of

POD_CUBES = 144
TOPOLOGIES = {2: "4x4x8", POD_CUBES: "16x24x24"}


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def time_forming(directory: Path, lines: list[str], rounds: int) -> None:
    times: dict[tuple[str, int], list[float]] = {}
    for number in range(rounds):
        for cubes, topology in TOPOLOGIES.items():
            wanted = slice_of(f"job-{cubes}-{number}", topology)
            for call in ("form", "deform"):
                with Driver(directory, lines) as fabric:
                    seconds = seconds_of(fabric.must, call, wanted)
                times.setdefault((call, cubes), []).append(seconds)
    for call in ("form", "deform"):
        small, large = (statistics.median(times[call, cubes]) for cubes in TOPOLOGIES)
        print(f"{call:<8} 2 cubes {small:.2f} s, 144 cubes {large:.2f} s ({large / small:.2f}x)")


def time_discovery(directory: Path, settings: list[str]) -> None:
    config = directory / "empty.conf"
    config.write_text("\n".join(settings))
    started = time.monotonic()
    inventory = subprocess.check_output([BUILD / "bin/tpuslice", "discover", "--config", config])
    print(f"discover {inventory.count(b'Cube=')} cubes {time.monotonic() - started:.2f} s")


def measure_survey(directory: Path, latency_ms: int) -> None:
    world = world_of(*[("tpu7x", POD_CUBES)] * 10)
    with bare_emulator(directory, world) as emulator:
        emulator.configure(latency_ms=latency_ms)
        settings = [*compute_settings(directory, emulator), "FabricRequestRate=0"]
        with Driver(directory, [*settings, *inventory_of(world)]) as fabric:
            before = emulator.events()["requests"]
            seconds = seconds_of(fabric.must, "survey")
            requests = emulator.events()["requests"] - before
            status = Path(f"/proc/{fabric.process.pid}/status").read_text()
    peak_mb = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    print(f"survey   1440 cubes {seconds:.2f} s, {requests} requests, {peak_mb:.0f} MB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency-ms", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    world = world_of(("tpu7x", POD_CUBES))

    with tempfile.TemporaryDirectory() as name, bare_emulator(Path(name), world) as emulator:
        emulator.configure(latency_ms=arguments.latency_ms)
        settings = compute_settings(Path(name), emulator)
        time_forming(Path(name), [*settings, *inventory_of(world)], arguments.rounds)
        time_discovery(Path(name), settings)
    with tempfile.TemporaryDirectory() as name:
        measure_survey(Path(name), arguments.latency_ms)


if __name__ == "__main__":
    main()
