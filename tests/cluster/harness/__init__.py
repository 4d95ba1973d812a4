"""Drives sandboxes from tests and benchmarks, through the commands that users type."""

from tpuslice_sandbox.ports import reserve_ports
from tpuslice_sandbox.waiting import wait_until

from .job import Job
from .paths import BUILD, CHECKOUT, CONDA, SHARED_DATA
from .sandbox import Sandbox

__all__ = [
    "BUILD",
    "CHECKOUT",
    "CONDA",
    "SHARED_DATA",
    "Job",
    "Sandbox",
    "reserve_ports",
    "wait_until",
]
