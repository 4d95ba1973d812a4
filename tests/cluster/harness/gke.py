"""GKE for tests that carry the marker `conda`."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tpuslice_sandbox.daemons import Daemons
from tpuslice_sandbox.gke.clients import NODES, SLICES, kubernetes_client
from tpuslice_sandbox.gke.servers import Gke
from tpuslice_sandbox.layout import Layout
from tpuslice_sandbox.ports import reserve_ports

from .fabric import inventory_of
from .paths import CHECKOUT, CONDA, SHARED_DATA
from .rigs import Rig

_KUBE_APISERVER = str(CONDA / "bin/kube-apiserver")
_GOOGLES_CRD = SHARED_DATA / "accelerator.gke.io_slices.yaml"


def gke_options() -> dict[str, object]:
    """For make_sandbox. They choose Google's definition of a Slice if it is at hand."""
    options: dict[str, object] = {"fabric": "gke", "kube_apiserver": _KUBE_APISERVER}
    return options | {"slice_crd": _GOOGLES_CRD} if _GOOGLES_CRD.exists() else options


class GkeRig(Rig):
    """Fabric=gke. One rig after another uses the same kube-apiserver, which is slow to start."""

    @classmethod
    @contextlib.contextmanager
    def factory(cls, directory: Path, googles_crd: bool = True) -> Iterator[Callable[..., Rig]]:
        layout, lease = Layout(directory), reserve_ports(3)
        for name in ("run", "log"):
            (layout / name).mkdir()
        crd = _GOOGLES_CRD if googles_crd and _GOOGLES_CRD.exists() else None
        gke = Gke(layout, Daemons(layout), _KUBE_APISERVER, CHECKOUT / "etc/gke/rbac.yaml", crd)
        try:
            yield partial(cls, gke, gke.start_servers(iter(lease.ports)))
        finally:
            gke.daemons.kill_with_descendants()
            for claim in lease.claims:
                claim.close()

    def __init__(self, gke: Gke, settings: list[str], *arguments: Any, **keywords: Any) -> None:
        self.gke = gke
        self.settings = settings
        self.kubernetes = kubernetes_client(gke.layout)
        super().__init__(*arguments, **keywords)

    def start(self) -> None:
        super().start()
        self.stack.callback(self._empty_cluster)
        self.gke.start_controller(Layout(self.directory))

    def stop_controller(self) -> None:
        """From then on Slices and Nodes change only as the test changes them."""
        self.gke.daemons.kill_with_descendants("slice-controller")

    def configuration(self) -> list[str]:
        return ["Fabric=gke", *self.settings, *inventory_of(self.world)]

    def reported_as(self, fault: str) -> str:
        return "missing" if fault == "stopped" else "unhealthy"

    def _empty_cluster(self) -> None:
        self.stop_controller()
        for left in self.kubernetes.call("GET", SLICES)["items"]:
            path = f"{SLICES}/{left['metadata']['name']}"
            self.kubernetes.call("PATCH", path, {"metadata": {"finalizers": None}})
        for collection in (SLICES, NODES):
            self.kubernetes.call("DELETE", collection)
