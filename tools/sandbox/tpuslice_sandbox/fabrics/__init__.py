"""The back ends that `--fabric` can name."""

from .base import Fabric
from .compute import ComputeFabric
from .exec import ExecFabric
from .gke import GkeFabric
from .static import StaticFabric

FABRICS: dict[str, type[Fabric]] = {
    "compute": ComputeFabric,
    "gke": GkeFabric,
    "static": StaticFabric,
    "exec": ExecFabric,
}
