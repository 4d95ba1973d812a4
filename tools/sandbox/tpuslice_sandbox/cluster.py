"""The pods, cubes and hosts of a sandbox, and their names."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from . import SandboxError

HOSTS_PER_CUBE = 16
CPU_HOSTS = ("cpu0", "cpu1")
DEFAULT_HOST_FORMAT = "tpu{index:04d}"


@dataclass(frozen=True)
class Cube:
    name: str
    hosts: list[str]  # in tree order


@dataclass(frozen=True)
class Pod:
    name: str
    generation: str
    fabric: str
    cubes: list[Cube]


def make_pods(
    n_pods: int, n_cubes: int, generations: Sequence[str], fabrics: Sequence[str], host_format: str
) -> list[Pod]:
    """Pods take their generation and fabric from those lists in turn."""
    pods = [
        Pod(
            f"p{pod}",
            generations[pod % len(generations)],
            fabrics[pod % len(fabrics)],
            [_make_cube(pod * n_cubes + cube, host_format) for cube in range(n_cubes)],
        )
        for pod in range(n_pods)
    ]
    hosts = [*hosts_of(pods), *CPU_HOSTS]
    if len(set(hosts)) != len(hosts) or not all(re.fullmatch(r"[\w-]+", host) for host in hosts):
        raise SandboxError(f"--host-format {host_format} must give each host its own plain name")
    return pods


def _make_cube(cube: int, host_format: str) -> Cube:
    try:
        hosts = [
            host_format.format(index=cube * HOSTS_PER_CUBE + host, cube=cube, host=host)
            for host in range(HOSTS_PER_CUBE)
        ]
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise SandboxError("--host-format knows {index}, {cube} and {host}") from error
    return Cube(f"c{cube}", hosts)


def hosts_of(pods: Iterable[Pod]) -> list[str]:
    return [host for pod in pods for cube in pod.cubes for host in cube.hosts]


def hostlist(hosts: Iterable[str]) -> str:
    """Slurm's short form, in the order given: tpu[0000-0015]."""

    def run_key(numbered: tuple[int, str]) -> tuple[str, int, int]:
        position, host = numbered
        stem = host.rstrip("0123456789")
        return stem, len(host), int(host[len(stem) :] or 0) - position

    parts = []
    for (stem, _, _), run in itertools.groupby(enumerate(hosts), run_key):
        first, *rest = (host[len(stem) :] for _, host in run)
        parts.append(f"{stem}[{first}-{rest[-1]}]" if rest else stem + first)
    return ",".join(parts)
