"""The back ends that `--fabric` can name."""

from .base import Fabric
from .compute import ComputeFabric
from .gke import GkeFabric

FABRICS: dict[str, type[Fabric]] = {
    "compute": ComputeFabric,
    "gke": GkeFabric,
}
