"""A serving fleet: a replica on each sub-slice, behind HAProxy.

tpuslice elastic --tpu-topology=2x2x1 --tpu-slices=1-8 --restart=always \\
    --head-ports=8000 --slice-ports=9000-9007 \\
    --worker='exec ./server --port=$((9000 + TPUSLICE_SLICE_ID))' python fleet.py

The server is yours: JetStream, vLLM, or anything else that speaks over TCP. HAProxy carries the
requests and probes the replicas. This program tells it who they are, and cancels a replica that
stays silent, which tpuslice then replaces.
"""

import argparse
import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MEMBERS = Path(os.environ["TPUSLICE_MEMBERS"])
MOST_SLICES = 256  # so that a resize needs no reload
POLL_SECONDS = 0.2

CONFIGURATION = """
global
    stats socket {directory}/control mode 600 level admin
listen fleet
    bind {listen}:{port}
    mode {mode}
    balance leastconn
    # A connection that a replica refuses goes to another, and that replica is out at once.
    retries 3
    option redispatch 1
    timeout connect 2s
    timeout client 1h
    timeout server 1h
    timeout check {probe_seconds}s
    default-server check inter 1s fall 1 rise 1 observe layer4 error-limit 1 on-error mark-down
    server-template slice 0-{last_slice} 127.0.0.1:1 disabled
"""
# Any answer but a server's error will do, so this also suits gRPC and a server with no such path.
PROBE = r"""
    option tcp-check
    tcp-check send "GET {probe} HTTP/1.0\r\n\r\n"
    tcp-check expect min-recv 12 ! rstring "^HTTP/1\\.. 50[023]"
"""


@dataclass
class Replica:
    attempt: tuple[int, int]  # its job and restart count
    deadline: float  # for its next sign of life
    is_leaving: bool = False


class Fleet:
    def __init__(self, control: Path, arguments: argparse.Namespace) -> None:
        self.control = control
        self.arguments = arguments
        self.replicas: dict[int, Replica] = {}

    def tell(self, *commands: str) -> str:
        with socket.socket(socket.AF_UNIX) as haproxy:
            haproxy.connect(str(self.control))
            haproxy.sendall(f"{';'.join(commands)}\n".encode())
            return haproxy.makefile().read()

    def add(self, entry: dict[str, Any]) -> None:
        """It gets requests only once it has answered a probe."""
        address = socket.gethostbyname(entry["address"])
        place = f"addr {address} port {self.arguments.first_port + entry['id']}"
        changes = (place, "state drain", "health down", "state ready")
        self.tell(*(f"set server fleet/slice{entry['id']} {change}" for change in changes))
        deadline = time.monotonic() + self.arguments.start_seconds
        self.replicas[entry["id"]] = Replica((entry["job"], entry["restart_count"]), deadline)

    def follow_membership(self) -> None:
        slices = json.loads(MEMBERS.read_text())["slices"]
        states = {(s["job"], s["restart_count"]): s["state"] for s in slices}
        for slice_id, replica in list(self.replicas.items()):
            server, state = f"fleet/slice{slice_id}", states.get(replica.attempt)
            if replica.is_leaving != (state != "running"):
                # One that was warned may still finish its replies.
                self.tell(f"set server {server} state {'ready' if state == 'running' else 'maint'}")
                replica.is_leaving = state != "running"
            if state not in ("running", "leaving"):
                # A dead host closes no connection. A slice that a resize has dropped does.
                if slice_id < len(slices):
                    self.tell(f"shutdown sessions server {server}")
                del self.replicas[slice_id]
        for entry in slices:
            if entry["state"] == "running" and entry["id"] not in self.replicas:
                self.add(entry)

    def cancel_the_silent(self) -> None:
        table = csv.DictReader(self.tell("show stat -1 4 -1").splitlines())
        up = {row["svname"] for row in table if row["status"].startswith("UP")}
        for slice_id, replica in self.replicas.items():
            if f"slice{slice_id}" in up:
                replica.deadline = time.monotonic() + self.arguments.silent_seconds
            elif not replica.is_leaving and time.monotonic() > replica.deadline:
                print(f"replica {slice_id} does not answer, so it is replaced", flush=True)
                subprocess.run(["scancel", "--quiet", str(replica.attempt[0])], check=False)
                replica.deadline = time.monotonic() + self.arguments.silent_seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listen", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--first-port", type=int, default=9000, help="that of replica 0")
    parser.add_argument("--mode", choices=["tcp", "http"], default="tcp")
    parser.add_argument("--probe", default="/health", help="a path; empty to connect only")
    parser.add_argument("--probe-seconds", type=int, default=5, help="for an answer to a probe")
    parser.add_argument("--silent-seconds", type=int, default=30, help="before it is replaced")
    parser.add_argument("--start-seconds", type=int, default=1800, help="for loading the model")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    program = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
    if not program:
        sys.exit("fleet.py needs haproxy on the head's node")
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        values = {**vars(arguments), "directory": directory, "last_slice": MOST_SLICES - 1}
        path = Path(directory, "haproxy.cfg")
        path.write_text((CONFIGURATION + (PROBE if arguments.probe else "")).format(**values))
        fleet = Fleet(Path(directory, "control"), arguments)
        # -dR: a port that is in use is an error, and is not shared with another HAProxy.
        haproxy = subprocess.Popen([program, "-db", "-dR", "-f", path])
        # SIGUSR1 has it take no more connections, and exit after the last.
        signal.signal(signal.SIGTERM, lambda *_: haproxy.send_signal(signal.SIGUSR1))
        try:
            said = ""
            while haproxy.poll() is None:
                news = f"serving on {arguments.listen}:{arguments.port}"
                try:
                    fleet.follow_membership()
                    fleet.cancel_the_silent()
                except OSError as error:
                    news = f"HAProxy is not being updated: {error}"
                if news != said and (said or fleet.replicas):
                    print(said := news, flush=True)
                time.sleep(POLL_SECONDS)
        finally:
            haproxy.kill()
        return haproxy.wait()


if __name__ == "__main__":
    sys.exit(main())
