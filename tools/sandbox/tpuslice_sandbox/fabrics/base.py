"""What the sandbox needs from each back end."""

import abc

from ..cluster import Pod, hostlist
from ..daemons import Daemons
from ..emulator import Emulator
from ..plan import Plan


class Fabric(abc.ABC):
    def __init__(self, plan: Plan, daemons: Daemons, emulator: Emulator) -> None:
        self.plan = plan
        self.daemons = daemons
        self.emulator = emulator

    @abc.abstractmethod
    def start(self) -> list[str]:
        """Starts what is needed beside the emulator. Returns the settings for tpuslice.conf.

        Its files belong under the sandbox's fabric/ directory.
        """

    def inventory(self, pod: Pod) -> list[str]:
        """The lines of tpuslice.conf that follow this pod's own."""
        return [
            f"Cube={cube.name} Pod={pod.name} Nodes={hostlist(cube.hosts)}" for cube in pod.cubes
        ]
