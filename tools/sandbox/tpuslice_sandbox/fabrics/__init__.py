"""The back ends that `--fabric` can name."""

from .base import Fabric
from .compute import ComputeFabric

FABRICS: dict[str, type[Fabric]] = {
    "compute": ComputeFabric,
}
