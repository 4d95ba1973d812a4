"""Starts the fabric emulator and drives its control API."""

import http.client
import json
import secrets
from typing import Any

from . import SandboxError
from .daemons import Daemons
from .layout import Layout
from .plan import Plan, write_lines
from .waiting import DEADLINE_SECONDS, wait_until

PROJECT = "sandbox"
ZONE = "us-central1-a"
_PORT_FILE = "emulator/port"


class Emulator:
    """The running emulator of a sandbox."""

    def __init__(self, layout: Layout) -> None:
        if not (layout / _PORT_FILE).exists():
            raise SandboxError("this sandbox has no emulator: it runs stock Slurm")
        self.port = int((layout / _PORT_FILE).read_text())
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = layout.token.read_text().strip()

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Sends JSON to any path of the emulator and returns the JSON of its reply."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise SandboxError(f"the emulator does not answer ({error}); is it up?") from error
        finally:
            connection.close()
        if reply.status >= http.HTTPStatus.BAD_REQUEST:
            raise SandboxError(f"the emulator refused {method} {path}: {' '.join(text.split())}")
        return json.loads(text) if text else None

    def slices(self) -> list[dict[str, Any]]:
        """All that is not fully deformed."""
        return list(self.request("GET", "/emulator/slices"))

    def events(self) -> dict[str, Any]:
        """Its record: "events", "violations", and the counts of "requests" and "refused_reads"."""
        return dict(self.request("GET", "/emulator/events"))

    def set_host(self, host: str, state: str, **details: object) -> None:
        self.request("POST", f"/emulator/hosts/{host}", dict(details, state=state))

    def set_cube(self, cube: str, degraded: bool) -> None:
        self.request("POST", f"/emulator/cubes/{cube}", {"degraded": degraded})

    def configure(self, **settings: float) -> None:
        self.request("POST", "/emulator/settings", settings)

    def add_fault(self, **fault: object) -> None:
        self.request("POST", "/emulator/faults", fault)

    def clear_faults(self) -> None:
        """Also releases held operations."""
        self.request("DELETE", "/emulator/faults")


def start_emulator(plan: Plan, daemons: Daemons) -> Emulator:
    layout = plan.layout
    world, port_file = layout / "emulator/world.json", layout / _PORT_FILE
    world.write_text(json.dumps(_world(plan), indent=1))
    write_lines(layout.token, [secrets.token_hex(24)], mode=0o600)
    plan.give_to_slurm_user(layout.token)
    daemons.start(
        plan.daemon(
            "emulator",
            "tpuslice-emulator",
            *("--world", world, "--token-file", layout.token),
            *("--port", next(plan.spare_ports), "--port-file", port_file),
        )
    )

    def is_listening() -> bool:
        daemons.require_running("emulator")
        return port_file.exists() and port_file.stat().st_size > 0

    wait_until(is_listening, "the emulator")
    emulator = Emulator(layout)
    emulator.configure(**plan.options.fabric_settings)
    return emulator


def _world(plan: Plan) -> dict[str, object]:
    pods = [
        {
            "name": pod.name,
            "generation": pod.generation,
            "cubes": [{"name": cube.name, "hosts": cube.hosts} for cube in pod.cubes],
        }
        for pod in plan.pods
    ]
    return {"project": PROJECT, "zone": ZONE, "pods": pods}
