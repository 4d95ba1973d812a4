"""python with_submitit.py SHAPE: runs a function on every host of a slice."""

import os
import sys
from collections.abc import Callable
from typing import Any

import submitit
import through_restarts  # noqa: F401


def train() -> str:
    return f"worker {os.environ['TPU_WORKER_ID']} of a {os.environ['TPU_TOPOLOGY']}"


def run(function: Callable[[], Any], shape: str) -> Any:
    os.environ["TPUSLICE_IGNORE_COUNTS"] = "yes"  # submitit writes --nodes=1
    executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
    executor.update_parameters(timeout_min=60, slurm_additional_parameters={"tpu-topology": shape})
    return executor.submit(function).result()  # that of the first task


if __name__ == "__main__":
    print(run(train, sys.argv[1]))
