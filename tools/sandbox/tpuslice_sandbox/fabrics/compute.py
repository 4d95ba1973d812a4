"""Compute Engine's API, which the emulator serves itself."""

from ..emulator import PROJECT, ZONE
from .base import Fabric


class ComputeFabric(Fabric):
    def start(self) -> list[str]:
        return [
            f"ComputeEndpoint={self.emulator.url}/compute/beta",
            f"Project={PROJECT}",
            f"Zone={ZONE}",
            f"TokenFile={self.plan.layout.token}",
        ]
