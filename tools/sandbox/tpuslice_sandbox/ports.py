"""Reserves TCP ports so that sandboxes which start together never pick the same.

A block of ports is claimed by binding an abstract Unix socket named after it. The kernel grants a
name once and frees it with its last holder, so there is no lock file to write or to go stale.
"""

import contextlib
import socket
from dataclasses import dataclass
from pathlib import Path

from . import SandboxError

_BLOCK = 32
# Above the ports of libtpu and below those of Pathways, which jobs bind.
_FIRST_PORT, _LAST_PORT = 10240, 28999


@dataclass(frozen=True)
class PortLease:
    """The ports stay reserved while any process holds the claims open."""

    ports: range
    claims: list[socket.socket]


def reserve_ports(count: int) -> PortLease:
    """Reserves consecutive free ports."""
    blocks = range(_FIRST_PORT, _LAST_PORT - _BLOCK, _BLOCK)
    # Any outgoing connection may take an ephemeral port, so those are the last resort.
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    for first in sorted(blocks, key=lambda port: port <= high and port + count > low):
        ports = range(first, first + count)
        if ports.stop <= _LAST_PORT and (claims := _claim(ports)):
            return PortLease(ports, claims)
    raise SandboxError(f"found no {count} free ports in a row; ask for fewer cubes or pods")


def is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def _claim(ports: range) -> list[socket.socket]:
    with contextlib.ExitStack() as undo, contextlib.suppress(OSError):
        claims = []
        for block in ports[::_BLOCK]:
            claims.append(undo.enter_context(socket.socket(socket.AF_UNIX)))
            claims[-1].bind(f"\0tpuslice-sandbox/ports/{block}")
        for port in ports:
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("", port))
        undo.pop_all()
        return claims
    return []
