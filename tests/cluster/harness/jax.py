"""Real JAX for CPU, with a stand-in on loopback where it would look for a metadata server."""

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from .paths import CONDA

DEVICES_PER_PROCESS = 2


@dataclass(frozen=True)
class Jax:
    python: Path
    env: dict[str, str]  # for the command that submits the job
    metadata_requests: list[str]  # their paths


def own_job_ids() -> str:
    """For slurm.conf. Jobs of one id in two sandboxes would share their coordinator's port."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    return f"FirstJobId={(worker + 1) * 10_000}"


@contextlib.contextmanager
def jax_for_cpu() -> Iterator[Jax]:
    requests: list[str] = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": str(DEVICES_PER_PROCESS),
            "GCE_METADATA_IP": f"127.0.0.1:{server.server_port}",
        }
        try:
            yield Jax(CONDA / "bin/python", env, requests)
        finally:
            server.shutdown()
