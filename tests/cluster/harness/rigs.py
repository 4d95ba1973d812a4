"""Each back end on its emulated hardware, behind the controls that the conformance suite needs."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tpuslice_sandbox.fabrics.exec import install_bridge
from tpuslice_sandbox.layout import Layout

from .emulator import bare_emulator, world_of
from .fabric import Driver, compute_settings, inventory_of, slice_of

# They lie side by side, on the hosts of a rig.
SLICES = [
    slice_of("one-host", "2x2x1", 1),
    slice_of("two-hosts", "2x2x2", 2),
    slice_of("four-hosts", "2x2x4", 4),
    slice_of("eight-hosts", "2x4x4", 8),
    slice_of("one-cube", "4x4x4", 16),
    slice_of("two-cubes", "4x4x8", 32),
]


class Rig:
    """Fabric=compute on a pod of four cubes. Other back ends override what differs."""

    forms_slices = True

    @classmethod
    @contextlib.contextmanager
    def factory(cls, directory: Path) -> Iterator[Callable[..., "Rig"]]:
        """Yields what makes rigs. Whatever they share is kept in directory."""
        yield cls

    def __init__(self, directory: Path, stack: contextlib.ExitStack, n_cubes: int = 4) -> None:
        """Whatever is started is ended by the stack."""
        self.directory = directory
        self.stack = stack
        self.world = world_of(("tpu7x", n_cubes))
        self.start()

    def start(self) -> None:
        self.emulator = self.stack.enter_context(bare_emulator(self.directory, self.world))

    def configuration(self) -> list[str]:
        return [*compute_settings(self.directory, self.emulator), *inventory_of(self.world)]

    def driver(self, *more_lines: str) -> Driver:
        lines = [*self.configuration(), *more_lines]
        return self.stack.enter_context(Driver(self.directory, lines))

    def formed(self) -> dict[str, dict[str, Any]]:
        """The hardware's own view, by owner."""
        return {found["owner"]: found for found in self.emulator.slices()}

    def hold_forming(self) -> None:
        """Requests to join hosts are accepted, but take effect only at release()."""
        self.emulator.add_fault(kind="hold", method="POST", body='"ACTIVATE"', count=-1)
        self.emulator.add_fault(kind="hold", method="PATCH", body="multiMigs/", count=-1)

    def is_holding(self) -> bool:
        return any(event.get("fault") == "hold" for event in self.emulator.events()["events"])

    def release(self) -> None:
        self.emulator.clear_faults()

    def refuse_cube(self, cube: str) -> None:
        """The cube looks healthy, but cannot join a super-slice."""
        self.emulator.add_fault(
            kind="operation-error", method="PATCH", path=f"Managers/{cube}", count=-1
        )

    def reported_as(self, fault: str) -> str:
        """What a survey calls a host in this state of the emulator."""
        return "missing" if fault == "stopped" else fault


class ExecRig(Rig):
    def configuration(self) -> list[str]:
        program = install_bridge(Layout(self.directory), self.emulator)
        return [f"Fabric=exec FabricProgram={program}", *inventory_of(self.world)]


class StaticRig(Rig):
    forms_slices = False

    def configuration(self) -> list[str]:
        program = install_bridge(Layout(self.directory), self.emulator)
        return [
            f"Fabric=static StaticHealthProgram={program}",
            "Pod=p0 Generation=tpu7x",
            *(
                f"Slice={each['owner']} Pod=p0 Topology={each['topology']}"
                f" Nodes={','.join(each['hosts'])}"
                for each in SLICES
            ),
        ]
