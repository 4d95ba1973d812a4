"""Runs jobs and faults at once on a sandbox, and exits with 1 if the checker objects.

The seed fixes the jobs and the order of the faults; where a fault lands depends on timing too.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from harness import Sandbox
from harness.accounting import accounting
from harness.cleanup import diagnosis
from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.realism import emulator_settings

from .audit import audit
from .checker import Checker, Ledger
from .disk import namespace_prefix, small_state_disk
from .mischief import Fault, Mischief
from .workload import Workload

Item = TypeVar("Item")

_QUEUED_PER_CUBE = 8
_PATIENCE_SECONDS = 300
_IN_NAMESPACE = "--in-mount-namespace"
_SETTINGS = [
    "SurveyInterval=1 FabricRequestRate=50 MaxAutoDrain=100%",
    "Probation=1 MaxProbation=4",
    "DefaultFallback=auto FallbackAfter=3 CheckpointTime=2",
    "MaxRecoveries=1000 ProgressTime=1",
]


class Run:
    def __init__(self, sandbox: Sandbox, seed: int, disk: Path | None, lag_seconds: float) -> None:
        self._sandbox = sandbox
        self._dice = random.Random(f"faults {seed}")
        self._ledger = Ledger()
        self._checker = Checker(sandbox, self._ledger)
        self._workload = Workload(sandbox, self._ledger, random.Random(f"jobs {seed}"))
        self._mischief = Mischief(sandbox, self._ledger, disk, lag_seconds)
        self._objections: dict[str, None] = {}

    def perform(self, n_jobs: int, n_faults: int, kinds: list[str], has_sacct: bool) -> list[str]:
        """Returns what the checker objects to."""
        since = int(time.time())
        started = time.monotonic()
        faults = self._plan(n_faults, kinds)
        print("faults:", dict(Counter(fault.__name__ for fault in faults)), flush=True)
        under_way: list[Future[None]] = []
        with ThreadPoolExecutor(max_workers=128) as pool:
            for number in range(1, n_jobs + 1):
                if not self._wait_for_room():
                    break
                self._workload.submit()
                while len(under_way) < number * len(faults) // n_jobs:
                    dice = random.Random(self._dice.random())
                    under_way.append(pool.submit(faults[len(under_way)], dice))
                if number % 100 == 0:
                    print(f"{number} jobs after {time.monotonic() - started:.0f} s", flush=True)
            while not all(fault.done() for fault in under_way):
                self._look()
        for fault in under_way:
            fault.result()
        self._sandbox.emulator.clear_faults()
        self._wait_for_rest()
        self._object(self._checker.check_past())
        self._object(audit(self._sandbox, self._ledger, since, has_sacct))
        print(
            f"{len(self._ledger.jobs)} jobs, {n_faults} faults, "
            f"{len(faults) - n_faults} lies and outages, {self._count_restarts()} restarts and "
            f"{len(self._checker.sightings())} looks by tasks in {time.monotonic() - started:.0f} s"
        )
        return list(self._objections)

    def _plan(self, n_faults: int, kinds: list[str]) -> list[Fault]:
        """Every kind comes at least once, and with as many lies and outages."""
        weights = self._mischief.weights()
        if kinds:
            weights = {fault: 1 for fault in weights if fault.__name__ in kinds}
        more = self._dice.choices(list(weights), list(weights.values()), k=n_faults)
        faults = [*weights, *more][:n_faults]
        lies = self._mischief.lies_and_outages()
        faults += self._dice.choices(list(lies), list(lies.values()), k=0 if kinds else n_faults)
        self._dice.shuffle(faults)
        return faults

    def _object(self, objections: list[str]) -> None:
        self._objections |= dict.fromkeys(objections)

    def _despite_kills(self, ask: Callable[[], list[Item]]) -> list[Item]:
        """A command fails if slurmctld is killed while it answers."""
        while True:
            asked = time.time()
            try:
                return ask()
            except SandboxError:
                if not any(kill > asked - 1 for kill in self._ledger.controller_kills):
                    raise

    def _look(self) -> None:
        self._workload.cancel_due()
        self._object(self._despite_kills(self._checker.check_now))
        time.sleep(0.5)

    def _wait_for_room(self) -> bool:
        room = _QUEUED_PER_CUBE * len(self._sandbox.hosts) // 16
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(self._despite_kills(lambda: self._sandbox.queue("--partition=tpu"))) >= room:
            if time.monotonic() > deadline:
                self._object(["the queue has stopped moving"])
                return False
            self._look()
        return True

    def _wait_for_rest(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (unrest := self._checker.check_rest()) and time.monotonic() < deadline:
            self._look()
        self._object(unrest)

    def _count_restarts(self) -> int:
        counts = self._sandbox.output("squeue", "--noheader", "--states=all", "--Format=RestartCnt")
        return sum(map(int, counts.split()))


def keep_evidence(sandbox: Sandbox, target: Path) -> None:
    shutil.copytree(sandbox.dir / "log", target, dirs_exist_ok=True)
    shutil.copytree(sandbox.work, target / "work", dirs_exist_ok=True)
    shutil.copy(sandbox.dir / "state/tpuslice/events.log", target)
    with contextlib.suppress(SandboxError):
        (target / "jobs.txt").write_text(sandbox.output("scontrol", "show", "jobs"))
        (target / "emulator.json").write_text(json.dumps(sandbox.emulator.events(), indent=1))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--cubes", type=int, default=6, help="at least 2")
    parser.add_argument("--realistic", type=float, default=20, metavar="SCALE", help="as for `up`")
    parser.add_argument("--only", nargs="+", metavar="FAULT", default=[], help="such as kill_host")
    parser.add_argument(
        "--set", nargs="+", metavar="KEY=VALUE", default=[], help="in tpuslice.conf"
    )
    parser.add_argument("--sacct", action="store_true", help="also compare the report with sacct")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the logs there")
    parser.add_argument(_IN_NAMESPACE, action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if not arguments.in_mount_namespace:
        if prefix := namespace_prefix():
            os.execvp(prefix[0], [*prefix, *sys.orig_argv, _IN_NAMESPACE])
        print("no full disk in this run: this machine allows no mount namespace")
    lag_seconds = emulator_settings(arguments.realistic, {})["lag_seconds"]
    with Sandbox(
        cubes=arguments.cubes,
        realistic=arguments.realistic,
        seed=arguments.seed,
        # As by default, nine seconds more than the fabric lags.
        tpuslice_conf=[*_SETTINGS, f"FaultGrace={lag_seconds + 9:.0f}", *arguments.set],
    ) as sandbox:
        disk = (
            small_state_disk(sandbox) if arguments.in_mount_namespace else contextlib.nullcontext()
        )
        database = accounting(sandbox, []) if arguments.sacct else contextlib.nullcontext()
        try:
            with database, disk as directory:
                run = Run(sandbox, arguments.seed, directory, lag_seconds)
                objections = run.perform(
                    arguments.jobs, arguments.faults, arguments.only, arguments.sacct
                )
        finally:
            if arguments.logs:
                keep_evidence(sandbox, arguments.logs)
        if objections and not arguments.logs:
            print(diagnosis(sandbox))
    print(*objections, f"seed {arguments.seed}: {len(objections)} objections", sep="\n")
    return 1 if objections else 0


if __name__ == "__main__":
    sys.exit(main())
