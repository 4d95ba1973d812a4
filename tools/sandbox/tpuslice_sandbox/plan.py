"""All that is decided about a sandbox before its first daemon starts."""

import os
import pwd
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .cluster import CPU_HOSTS, Pod, hosts_of
from .daemons import Daemon
from .installation import Installation
from .layout import Layout

# For running the daemons under a sanitizer or a coverage tool.
_INHERITED = re.compile(r"LD_LIBRARY_PATH|LD_PRELOAD|\w+SAN_OPTIONS|GCOV_\w+|TZ")
_KEYS_OF_NAMED_THINGS = ("pod", "cube", "slice", "nodename", "partitionname")


@dataclass(frozen=True)
class Options:
    """What `up` was asked for: a field for each of its options."""

    pods: int
    cubes: int
    generation: list[str]
    fabric: list[str]
    fixed_slices: list[str]
    fabric_settings: dict[str, float]  # of the emulator, from several options
    host_format: str
    slurm_conf: list[str]
    node_conf: list[str]
    tpuslice_conf: list[str]
    slurm_user: str | None
    kube_apiserver: str
    slice_crd: Path | None
    watch: bool
    stock: bool


@dataclass(frozen=True)
class Plan:
    options: Options
    installation: Installation
    layout: Layout
    pods: list[Pod]
    slurm_ports: range  # slurmctld's, then one for each of `hosts`
    spare_ports: Iterator[int]  # for every other server: take one with next()

    @property
    def hosts(self) -> list[str]:
        return [*hosts_of(self.pods), *CPU_HOSTS]

    @property
    def environment(self) -> dict[str, str]:
        """Of the daemons. The caller's own could point them at another cluster, or a proxy."""
        return {
            **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            "PATH": self.installation.search_path,
            "SLURM_CONF": str(self.layout.slurm_conf),
            "TMPDIR": str(self.layout / "tmp"),
        }

    def daemon(
        self,
        name: str,
        program: str,
        *arguments: object,
        user: str | None = None,
        writes_own_log: bool = False,
    ) -> Daemon:
        argv = [self.installation.program(program), *map(str, arguments)]
        return Daemon(name, argv, self.environment, user, writes_own_log)

    def give_to_slurm_user(self, *paths: Path) -> None:
        if self.options.slurm_user:
            account = pwd.getpwnam(self.options.slurm_user)
            for path in paths:
                os.chown(path, account.pw_uid, account.pw_gid)


def write_lines(path: Path, lines: Iterable[str], mode: int = 0o644) -> None:
    path.touch(mode)
    path.write_text("".join(f"{line}\n" for line in lines))


def overridden(defaults: Iterable[str], overrides: Iterable[str]) -> list[str]:
    """Joins `Key=Value` lines. An override takes the place of the default for the same thing."""

    def subject(line: str) -> str:
        key, _, value = (part.strip() for part in line.lower().partition("="))
        return " ".join([key, *value.split()[:1]]) if key in _KEYS_OF_NAMED_THINGS else key

    lines = list(defaults)
    positions = {subject(line): position for position, line in enumerate(lines)}
    for line in overrides:
        if subject(line) in positions:
            lines[positions.pop(subject(line))] = line
        else:
            lines.append(line)
    return lines
