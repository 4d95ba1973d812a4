"""Slices of a fixed shape. The emulator forms nothing for them, and only keeps their health."""

import itertools
import math

from .. import SandboxError
from ..cluster import Pod, hostlist, hosts_of
from .base import Fabric
from .exec import install_bridge

_CHIPS_PER_HOST = 4
_FLAT_GENERATIONS = ("v5e", "v6e")


class StaticFabric(Fabric):
    def start(self) -> list[str]:
        return [f"StaticHealthProgram={install_bridge(self.plan.layout, self.emulator)}"]

    def inventory(self, pod: Pod) -> list[str]:
        """Cuts the hosts into the shapes of --fixed-slices; the last shape repeats."""
        cube = "8x8" if pod.generation in _FLAT_GENERATIONS else "4x4x4"
        given = self.plan.options.fixed_slices
        shapes = [shape for shape in given if shape.count("x") == cube.count("x")] or [cube]
        hosts, lines = hosts_of([pod]), list[str]()
        for shape in itertools.chain(shapes, itertools.repeat(shapes[-1])):
            if not hosts:
                break
            n_hosts = _count_hosts(shape)
            if n_hosts > len(hosts):
                raise SandboxError(
                    f"--fixed-slices: {shape} needs {n_hosts} hosts, and {pod.name} has "
                    f"{len(hosts)} left; change --cubes or the shapes"
                )
            nodes, hosts = hostlist(hosts[:n_hosts]), hosts[n_hosts:]
            name = f"{pod.name}-s{len(lines)}"
            lines.append(f"Slice={name} Pod={pod.name} Topology={shape} Nodes={nodes}")
        return lines


def _count_hosts(shape: str) -> int:
    return max(1, math.prod(map(int, shape.split("x"))) // _CHIPS_PER_HOST)
