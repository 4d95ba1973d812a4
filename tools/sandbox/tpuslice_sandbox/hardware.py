"""Brings up the emulated hardware and describes it in tpuslice.conf."""

from .daemons import Daemons
from .emulator import start_emulator
from .fabrics import FABRICS
from .plan import Plan, overridden, write_lines
from .synthetic_hosts import write_hosts


def start_hardware(plan: Plan, daemons: Daemons) -> None:
    emulator = start_emulator(plan, daemons)
    fabrics = {pod.fabric: FABRICS[pod.fabric](plan, daemons, emulator) for pod in plan.pods}
    default_fabric = plan.pods[0].fabric

    # The hosts share this machine's network, whose firewall is not the sandbox's to change.
    settings = [f"Fabric={default_fabric}", "TrustedNetwork=yes", *write_hosts(plan)]
    for fabric in fabrics.values():
        settings += fabric.start()

    inventory = []
    for pod in plan.pods:
        own_fabric = "" if pod.fabric == default_fabric else f" Fabric={pod.fabric}"
        inventory.append(f"Pod={pod.name} Generation={pod.generation}{own_fabric}")
        inventory += fabrics[pod.fabric].inventory(pod)

    lines = overridden([*dict.fromkeys(settings), *inventory], plan.options.tpuslice_conf)
    write_lines(plan.layout.tpuslice_conf, lines)
