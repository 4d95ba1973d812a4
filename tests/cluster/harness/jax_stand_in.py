"""Stands in for JAX on TPUs, as far as `tpuslice selftest` uses it. $FLAWS says how it errs."""

import os
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_FLAWS = os.getenv("FLAWS", "").split()
_N_HOSTS = int(os.environ["SLURM_STEP_NUM_NODES"])
_SHAPE = os.environ["TPU_TOPOLOGY"]
_TMP = Path(os.environ["HOSTS_DIR"], os.environ["SLURMD_NODENAME"], "tmp")


class _Array(list[list[int]]):
    def block_until_ready(self) -> None:
        pass


def _initialize(**_: object) -> None:
    if "lockless" not in _FLAWS:
        (_TMP / "libtpu_lockfile").touch()
    if "litter" in _FLAWS:
        (_TMP / "dump").touch()
        (_TMP / "dump").chmod(0o644)
    if f"crash-{_SHAPE}" in _FLAWS:
        os._exit(3)
    if f"wait-{_SHAPE}" in _FLAWS:
        (_TMP / "waiting").touch()
        while (_TMP / "waiting").exists():
            time.sleep(0.05)


def devices() -> list[SimpleNamespace]:
    is_split = int(os.environ["SLURM_STEP_NUM_TASKS"]) == 4 * _N_HOSTS
    n_chips = 1 if is_split and "split" in _FLAWS else 4 * _N_HOSTS
    return [SimpleNamespace(coords=[chip]) for chip in range(n_chips)]


def default_backend() -> str:
    return "cpu" if f"cpu-{_SHAPE}" in _FLAWS else "tpu"


def local_device_count() -> int:
    return 4


def pmap(_: object, axis_name: str) -> Any:
    return lambda _: _Array([[len(devices()) - (f"sum-{_SHAPE}" in _FLAWS)]])


distributed = SimpleNamespace(initialize=_initialize)
numpy = SimpleNamespace(ones=lambda shape: None)
