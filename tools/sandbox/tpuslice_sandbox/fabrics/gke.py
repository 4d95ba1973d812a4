"""GKE's Slice resource, on a real kube-apiserver."""

from ..gke.servers import Gke
from .base import Fabric


class GkeFabric(Fabric):
    def start(self) -> list[str]:
        plan, options = self.plan, self.plan.options
        rbac = plan.installation.example_dir / "gke/rbac.yaml"
        gke = Gke(plan.layout, self.daemons, options.kube_apiserver, rbac, options.slice_crd)
        settings = gke.start_servers(plan.spare_ports)
        gke.start_controller(plan.layout)
        plan.give_to_slurm_user(gke.account / "token")
        return settings
