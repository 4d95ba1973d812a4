"""The faults of a run. Each lasts some seconds, and is mended before its method returns."""

import contextlib
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Sandbox
from harness.attempts import out_of_service
from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.processes import Process, descendants

from .checker import Blow, Ledger
from .disk import filled

Fault = Callable[[random.Random], None]

_NOTICE_SECONDS = 90
_HONEST_SECONDS = 3
_MUTATIONS = [("POST", "configureAcceleratorTopologies"), ("PATCH", ""), ("POST", "/regions/")]
_CALLS = [*_MUTATIONS, ("DELETE", ""), ("GET", "/operations/"), ("GET", "")]


class Mischief:
    def __init__(
        self, sandbox: Sandbox, ledger: Ledger, disk: Path | None, lag_seconds: float
    ) -> None:
        self._sandbox = sandbox
        self._emulator = sandbox.emulator
        self._ledger = ledger
        self._disk = disk
        self._lag_seconds = lag_seconds
        self._locks = {
            name: threading.Lock()
            for name in ["slurmctld", "watch", "disk", "fabric", *sandbox.hosts]
        }

    def weights(self) -> dict[Fault, int]:
        weights: dict[Fault, int] = {
            self.break_host: 25,
            self.break_link: 4,
            self.kill_host: 12,
            self.preempt_host: 3,
            self.degrade_cube: 3,
            self.refuse_requests: 12,
            self.fail_operation: 5,
            self.spoil_replies: 10,
            self.hold_operation: 6,
            self.kill_prolog: 7,
            self.kill_epilog: 7,
            self.kill_watcher: 4,
            self.kill_slurmctld: 3,
        }
        return weights | ({self.fill_disk: 3} if self._disk else {})

    def lies_and_outages(self) -> dict[Fault, int]:
        return {self.lie_now_and_then: 75, self.lie_for_a_while: 13, self.go_out: 12}

    def break_host(self, dice: random.Random) -> None:
        with self._victim(dice) as (host, blow):
            was_sound = self._is_in_service(host)
            self._emulator.set_host(host, dice.choice(["chip", "hbm", "link"]))
            self._await_notice(host, lambda: host in out_of_service(self._sandbox))
            blow.took_out = was_sound
            time.sleep(dice.uniform(2, 6))

    def break_link(self, dice: random.Random) -> None:
        """Slurm shows it on its nodes only when every host of the cube is sound."""
        with self._victim(dice) as (host, blow):
            blow.hits_cube = True
            self._emulator.set_host(host, "cube-link")
            cube = self._sandbox.hosts.index(host) // 16
            hosts = set(self._sandbox.hosts[cube * 16 : cube * 16 + 16])
            self._await_notice(
                host,
                lambda: (
                    "unfit" in self._sandbox.node(host).get("Extra", "")
                    or bool(hosts & out_of_service(self._sandbox))
                ),
            )
            time.sleep(self._lag_seconds + dice.uniform(4, 8))

    def kill_host(self, dice: random.Random) -> None:
        with self._victim(dice) as (host, blow):
            was_sound = self._is_in_service(host)
            self._sandbox.kill(host)
            self._await_notice(host, lambda: host in out_of_service(self._sandbox))
            blow.took_out = was_sound
            time.sleep(dice.uniform(2, 6))

    def lie_now_and_then(self, dice: random.Random) -> None:
        self._emulator.add_fault(**_lie(dice), count=dice.randint(1, 8))

    def lie_for_a_while(self, dice: random.Random) -> None:
        self._for_a_while(dice.uniform(1, 6), **_lie(dice))

    def go_out(self, dice: random.Random) -> None:
        status = dice.choice([401, 403, 429, 503])
        self._for_a_while(dice.uniform(1, 8), status=status)

    def preempt_host(self, dice: random.Random) -> None:
        with self._victim(dice) as (host, _):
            self._emulator.set_host(host, "preempting", seconds=3)
            time.sleep(3)
            self._sandbox.kill(host)
            # Slurm leaves a host down for an admin if it reboots with nobody having noticed.
            self._await_notice(host, lambda: host in out_of_service(self._sandbox))
            time.sleep(dice.uniform(0.2, 3))

    def degrade_cube(self, dice: random.Random) -> None:
        cube = f"c{dice.randrange(len(self._sandbox.hosts) // 16)}"
        self._emulator.set_cube(cube, degraded=True)
        time.sleep(dice.uniform(1, 6))
        self._emulator.set_cube(cube, degraded=False)

    def refuse_requests(self, dice: random.Random) -> None:
        method, path = dice.choice(_CALLS)
        status, count = dice.choice([429, 500, 503]), dice.randint(1, 12)
        self._emulator.add_fault(
            kind="status", method=method, path=path, status=status, count=count
        )

    def fail_operation(self, dice: random.Random) -> None:
        method, path = dice.choice(_MUTATIONS)
        self._emulator.add_fault(kind="operation-error", method=method, path=path)

    def spoil_replies(self, dice: random.Random) -> None:
        method, path = dice.choice(_CALLS)
        kind = dice.choice(["lost-reply", "lost-reply", "garbled", "truncated"])
        self._emulator.add_fault(kind=kind, method=method, path=path, count=dice.randint(1, 4))

    def hold_operation(self, dice: random.Random) -> None:
        method, path = dice.choice(_MUTATIONS)
        self._emulator.add_fault(kind="hold", method=method, path=path, count=dice.randint(1, 3))
        time.sleep(dice.uniform(2, 6))
        self._emulator.clear_faults()

    def kill_prolog(self, dice: random.Random) -> None:
        self._kill_script("prolog-controller", dice)

    def kill_epilog(self, dice: random.Random) -> None:
        self._kill_script("epilog-controller", dice)

    def kill_watcher(self, dice: random.Random) -> None:
        with self._locks["watch"]:
            self._sandbox.stop_daemon("watch")
            time.sleep(dice.uniform(0, 4))
            self._sandbox.start_daemon("watch")

    def kill_slurmctld(self, dice: random.Random) -> None:
        time.sleep(dice.uniform(0, 3))
        with self._locks["slurmctld"]:
            started = time.time()
            # On a busy machine, seconds may pass before the signal is sent.
            self._ledger.controller_kills.append(math.inf)
            self._sandbox.stop_daemon("slurmctld")
            self._ledger.controller_kills[-1:] = [started, time.time()]
            time.sleep(dice.uniform(0, 2))
            self._sandbox.start_daemon("slurmctld")

    def fill_disk(self, dice: random.Random) -> None:
        assert self._disk
        with self._locks["disk"], filled(self._disk):
            time.sleep(dice.uniform(2, 6))

    def _for_a_while(self, seconds: float, **rule: object) -> None:
        with self._locks["fabric"]:
            self._emulator.add_fault(**rule, count=-1)
            time.sleep(seconds)
            self._emulator.clear_faults()
            time.sleep(_HONEST_SECONDS)

    def _is_in_service(self, host: str) -> bool:
        with contextlib.suppress(SandboxError):  # slurmctld may just have been killed
            return host not in out_of_service(self._sandbox)
        return False

    def _await_notice(self, host: str, is_noticed: Callable[[], bool]) -> None:
        time.sleep(self._lag_seconds)
        deadline = time.monotonic() + _NOTICE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(SandboxError):  # slurmctld may just have been killed
                if is_noticed():
                    return
            time.sleep(1)
        self._ledger.missed_faults.append(f"the fault of {host} was never noticed")

    @contextlib.contextmanager
    def _blow(self, *hosts: str) -> Iterator[Blow]:
        blow = Blow(time.time(), set(hosts))
        self._ledger.blows.append(blow)
        yield blow
        blow.end = time.time() + self._lag_seconds

    @contextlib.contextmanager
    def _victim(self, dice: random.Random) -> Iterator[tuple[str, Blow]]:
        """Most often a host in a slice."""
        busy = [host for found in self._sandbox.slices() for host in found["hosts"]]
        host = dice.choice(busy if busy and dice.random() < 0.8 else self._sandbox.hosts)
        with self._locks[host], self._blow(host) as blow:
            yield host, blow
            self._sandbox.repair(host)

    def _scripts(self, name: str) -> list[Process]:
        controller = self._sandbox.control.daemons.running("slurmctld")
        family = descendants([controller] if controller else [])
        return [
            each for each in family if any(word.endswith(name) for word in _read(each, "cmdline"))
        ]

    def _kill_script(self, name: str, dice: random.Random) -> None:
        """Its shell, its program or both, as soon as one runs."""
        deadline = time.monotonic() + 10
        while not (scripts := self._scripts(name)):
            if time.monotonic() > deadline:
                return
            time.sleep(0.1)
        time.sleep(dice.uniform(0, 2 * self._lag_seconds))
        for script in dice.sample(scripts, dice.randint(1, len(scripts))):
            script.kill()


def _lie(dice: random.Random) -> dict[str, object]:
    path = dice.choice(["getAvailable", "getAvailable", "multiMigs", "/instances", ""])
    lies: list[dict[str, object]] = [{"kind": "empty"}, {"kind": "partial"}, {"status": 404}]
    return {"method": "GET", "path": path, **dice.choice(lies)}


def _read(process: Process, name: str) -> list[str]:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process.pid}/{name}").read_text(errors="replace").split("\0")
    return []
