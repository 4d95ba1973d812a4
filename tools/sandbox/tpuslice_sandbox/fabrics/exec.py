"""A site's own program: here one that passes each request on to the emulator."""

import shlex
import shutil
import sys
from pathlib import Path

from ..emulator import Emulator
from ..layout import Layout
from ..plan import write_lines
from .base import Fabric


def install_bridge(layout: Layout, emulator: Emulator) -> Path:
    """Returns the program. It is a copy, since SlurmUser may not be able to reach the original."""
    program, source = layout / "fabric/program", layout / "fabric/bridge.py"
    program.parent.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).parent.parent / source.name, source)
    command = map(str, [sys.executable, "-ISB", source, emulator.port, layout.token])
    write_lines(program, ["#!/bin/sh", f'exec {shlex.join(command)} "$@"'], mode=0o755)
    return program


class ExecFabric(Fabric):
    def start(self) -> list[str]:
        return [f"FabricProgram={install_bridge(self.plan.layout, self.emulator)}"]
