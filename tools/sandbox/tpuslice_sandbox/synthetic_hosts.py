"""Writes what Linux would show of a TPU host: its part of /sys, and its device files.

DIR/hosts/HOST holds `sys`, `dev` and `tmp`. All hosts of a generation share one `sys` through a
link, which a test can replace by a tree of its own. Device files are plain files.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .cluster import hosts_of
from .plan import Plan

_GOOGLE = 0x1AE0
_NETWORK_CARD = 0x0042
_FIRST_SLOT = 5
_FIRST_GROUP = 8  # so that their order as numbers is not their order as text


@dataclass(frozen=True)
class Machine:
    pci_device: int
    functions_per_chip: int = 1
    numa_nodes: int = 2
    driver: str = "vfio-pci"
    chips: int = 4

    @property
    def device_files(self) -> list[str]:
        functions = range(self.chips * self.functions_per_chip)
        if self.driver == "vfio-pci":
            return [f"vfio/{_FIRST_GROUP + function}" for function in functions]
        return [f"accel{function}" for function in functions]


MACHINES = {
    "tpu7x": Machine(0x0076, functions_per_chip=2),
    "v6e": Machine(0x006F, numa_nodes=1),
    "v5p": Machine(0x0062),
    "v5e": Machine(0x0063, numa_nodes=1),
    "v4": Machine(0x005E, driver="accel"),
    "v3": Machine(0x0027, driver="accel"),
    "v2": Machine(0x0027, driver="accel"),
}


def write_hosts(plan: Plan) -> list[str]:
    """Returns the lines of tpuslice.conf that lead to them."""
    top = plan.layout / "hosts"
    for generation in {pod.generation for pod in plan.pods}:
        write_sysfs(top / f".{generation}", MACHINES[generation], sorted(os.sched_getaffinity(0)))
    for pod in plan.pods:
        for host in hosts_of([pod]):
            write_devices(top / host / "dev", MACHINES[pod.generation])
            (top / host / "sys").symlink_to(f"../.{pod.generation}")
            (top / host / "tmp").mkdir()
            (top / host / "tmp").chmod(0o1777)
    return [
        f"SysfsRoot={top}/%n",
        f"DeviceRoot={top}/%n/dev",
        f"LibtpuLockFile={top}/%n/tmp/libtpu_lockfile",
    ]


def write_devices(dev: Path, machine: Machine) -> None:
    for name in machine.device_files:
        (dev / name).parent.mkdir(parents=True, exist_ok=True)
        (dev / name).touch()
        (dev / name).chmod(0o666)


def write_sysfs(sys: Path, machine: Machine, cpus: Sequence[int]) -> None:
    """The CPUs and the chips are each split evenly among the NUMA nodes, in order."""
    n_nodes = min(machine.numa_nodes, len(cpus))
    nodes = [
        cpus[len(cpus) * n // n_nodes : len(cpus) * (n + 1) // n_nodes] for n in range(n_nodes)
    ]
    _write_cpus(sys / "devices/system", nodes)

    devices = sys / "bus/pci/devices"
    _write_function(devices / "0000:00:04.0", _NETWORK_CARD, "gve", 4, cpus)
    for index in range(machine.chips * machine.functions_per_chip):
        chip, function = divmod(index, machine.functions_per_chip)
        _write_function(
            devices / f"0000:00:{_FIRST_SLOT + chip:02x}.{function}",
            machine.pci_device,
            machine.driver,
            _FIRST_GROUP + index,
            nodes[chip * n_nodes // machine.chips],
        )


def _write_cpus(system: Path, nodes: Sequence[Sequence[int]]) -> None:
    _write(system / "cpu", online=",".join(str(cpu) for node in nodes for cpu in node))
    _write(system / "node", online=f"0-{len(nodes) - 1}")
    for number, cpus in enumerate(nodes):
        memory = f"Node {number} MemTotal: 8000000 kB"
        _write(system / f"node/node{number}", cpumap=_mask(cpus), meminfo=memory)
        for cpu in cpus:
            topology = system / f"cpu/cpu{cpu}/topology"
            _write(topology, core_cpus=_mask([cpu]), package_cpus=_mask(cpus))


def _write_function(path: Path, device: int, driver: str, group: int, cpus: Sequence[int]) -> None:
    _write(path, vendor=f"{_GOOGLE:#06x}", device=f"{device:#06x}", local_cpus=_mask(cpus))
    (path / "class").write_text("0x020000\n" if device == _NETWORK_CARD else "0xff0000\n")
    (path / "driver").symlink_to(f"../../drivers/{driver}")
    (path / "iommu_group").symlink_to(f"../../../../kernel/iommu_groups/{group}")


def _write(directory: Path, **files: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, line in files.items():
        (directory / name).write_text(f"{line}\n")


def _mask(cpus: Sequence[int]) -> str:
    """As the kernel prints one: words of 32 bits, highest first."""
    bits = sum(1 << cpu for cpu in cpus)
    words = reversed(range(max(cpus) // 32 + 1))
    return ",".join(f"{bits >> 32 * word & 0xFFFFFFFF:08x}" for word in words)
