"""The emulator by itself, without Slurm, for tests that speak to the fabric alone."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tpuslice_sandbox.emulator import PROJECT, ZONE, Emulator
from tpuslice_sandbox.layout import Layout
from tpuslice_sandbox.waiting import wait_until

from .paths import BUILD


def world_of(*pods: tuple[str, int]) -> dict[str, Any]:
    """Each pod is (generation, number of cubes). Names are counted as in a sandbox."""
    described, first = [], 0
    for index, (generation, n_cubes) in enumerate(pods):
        cubes = [
            {"name": f"c{cube}", "hosts": [f"tpu{cube * 16 + host:04}" for host in range(16)]}
            for cube in range(first, first + n_cubes)
        ]
        described.append({"name": f"p{index}", "generation": generation, "cubes": cubes})
        first += n_cubes
    return {"project": PROJECT, "zone": ZONE, "pods": described}


@contextlib.contextmanager
def bare_emulator(directory: Path, world: object, *options: str) -> Iterator[Emulator]:
    """Yields the client of its control API. The token is in directory/token."""
    layout = Layout(directory)
    world_file, port_file = layout / "emulator/world.json", layout / "emulator/port"
    world_file.parent.mkdir(exist_ok=True)
    world_file.write_text(json.dumps(world))
    layout.token.touch(mode=0o600)
    layout.token.write_text("sesame\n")
    files = [f"--world={world_file}", f"--token-file={layout.token}", f"--port-file={port_file}"]
    with subprocess.Popen([BUILD / "bin/tpuslice-emulator", *files, *options]) as process:
        try:
            wait_until(lambda: process.poll() is not None or port_file.exists(), "the emulator")
            yield Emulator(layout)
        finally:
            process.terminate()
    assert process.returncode == 0
