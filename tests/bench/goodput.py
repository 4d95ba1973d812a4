"""Steps of real JAX training that counted, through one seeded script of troubles.

A 2x2x2 job meets a chip fault, a host's death, a crash, a hang and maintenance. tpuslice runs
beside an undisturbed job, its first release and stock Slurm at its best. The last two retry a
failed step in a loop, and pay the same time to form a slice. Stock Slurm also has an expedited
requeue, KillOnBadExit, KillWait=1, a short SlurmdTimeout, and a health check that sees a broken
chip at once.
"""

import argparse
import contextlib
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from harness import BUILD, Job, Sandbox, wait_until
from harness.elastic import EXAMPLES
from harness.jax import Jax, jax_for_cpu
from tpuslice_sandbox.realism import emulator_settings

TROUBLES = ("chip fault", "host death", "crash", "hang", "maintenance")
STEP_SECONDS = 0.5
NOTICE_SECONDS = 60
FIRST_TO_EXPEDITE = (25, 11)
SCHEDULING = ["SchedulerParameters=bf_interval=30", "MessageTimeout=10"]
TRAIN = f"{Path(__file__).with_name('goodput_trainer.py')} --checkpoint=run.npz --steps=1000000"
HEALTH_CHECK = """#!/bin/sh
[ ! -e {work}/broken.$SLURMD_NODENAME ] || SLURM_CONF={conf} {scontrol} update \\
    NodeName=$SLURMD_NODENAME State=DOWN Reason=chip
"""


@dataclass
class Run:
    name: str
    arguments: argparse.Namespace
    began: float = 0
    steps: list[tuple[float, int]] = field(default_factory=list)  # when each began
    launches: list[float] = field(default_factory=list)

    @property
    def fabric(self) -> dict[str, float]:
        return emulator_settings(self.arguments.scale, {})

    def step_at(self, seconds: float) -> int:
        """Work that is stuck counts only as far as it was saved."""
        when, step = max(each for each in self.steps if each[0] <= self.began + seconds)
        every: int = round(self.arguments.checkpoint / STEP_SECONDS)
        return step if self.began + seconds - when < 10 * STEP_SECONDS else step - step % every

    def redone_seconds(self, start: float, end: float) -> float:
        pairs = zip(self.steps, self.steps[1:], strict=False)
        return STEP_SECONDS * sum(
            before - after
            for (_, before), (when, after) in pairs
            if after <= before and start <= when - self.began < end
        )

    def start_up_seconds(self, start: float, end: float) -> float:
        """From the last start of the script in that time, until its first step."""
        launches = [each for each in self.launches if start <= each - self.began < end]
        firsts = [when for when, _ in self.steps if launches and when > launches[-1]]
        return firsts[0] - launches[-1] if firsts else 0


def start_cluster(run: Run, stack: contextlib.ExitStack) -> Sandbox:
    form, deform = run.fabric["form_seconds"], run.fabric["deform_seconds"]
    settings = ["CheckpointTime=20"]
    if run.name == "released":
        return stack.enter_context(
            Sandbox(
                prefix=BUILD / "released/build",
                form_seconds=form,
                deform_seconds=deform,
                slurm_conf=SCHEDULING,
                tpuslice_conf=settings,
            )
        )
    if run.name != "stock":
        return stack.enter_context(
            Sandbox(
                realistic=run.arguments.scale,
                slurm_conf=SCHEDULING,
                tpuslice_conf=[*settings, "FaultGrace=30"],
            )
        )
    best = ["SlurmctldParameters=enable_expedited_requeue", "KillWait=1", "KillOnBadExit=1"]
    sandbox = stack.enter_context(
        Sandbox(
            stock=True, slurm_conf=[*SCHEDULING, *best, "SlurmdTimeout=15", "ReturnToService=0"]
        )
    )
    conf, scontrol = sandbox.env["SLURM_CONF"], sandbox.output("which", "scontrol")
    check, prolog = sandbox.dir / "check", sandbox.dir / "form"
    check.write_text(HEALTH_CHECK.format(work=sandbox.work, conf=conf, scontrol=scontrol))
    prolog.write_text(f"#!/bin/sh\n/bin/sleep {form}\n")
    for script in (check, prolog):
        script.chmod(0o755)
    with Path(conf).open("a") as lines:
        lines.write(
            f"HealthCheckProgram={check}\nHealthCheckInterval=5\nPrologSlurmctld={prolog}\n"
        )
    sandbox.run("scontrol", "reconfigure")
    return sandbox


def submit(run: Run, sandbox: Sandbox, jax: Jax) -> Job:
    work = f"date +%s.%N >>launches; srun {jax.python} {TRAIN}"
    retried = f"until {work.replace('srun', 'srun --kill-on-bad-exit')}; do sleep 1; done"
    env = jax.env | {
        "PYTHONPATH": str(EXAMPLES),
        "STEP_SECONDS": str(STEP_SECONDS),
        "CHECKPOINT_STEPS": str(round(run.arguments.checkpoint / STEP_SECONDS)),
    }
    if run.name == "stock":
        address = "export JAX_COORDINATOR_ADDRESS=127.0.0.1:$((61000 + RANDOM % 400))"
        address += "; export JAX_COORDINATOR_BIND_ADDRESS=$JAX_COORDINATOR_ADDRESS"
        env |= {"TPU_TOPOLOGY": "2x2x2", "TPU_SKIP_MDS_QUERY": "1"}
        options = ("--nodes=2", "--exclusive", "--requeue=expedite", "--open-mode=append")
        return sandbox.sbatch(*options, script=f"{address}; {retried}", env=env)
    if run.name == "released":
        return sandbox.sbatch(
            "--tpu-topology=2x2x2", "--tpu-fallback=none", script=retried, env=env
        )
    watched = (f"--tpu-watchdog={run.arguments.watchdog}", "--tpu-max-restarts=20")
    return sandbox.sbatch("--tpu-topology=2x2x2", *watched, script=work, env=env)


def strike(run: Run, sandbox: Sandbox, trouble: str, host: str) -> None:
    def report(state: str) -> None:
        """The first release's emulator has no lag of its own."""
        if run.name != "stock":
            lag = run.fabric["lag_seconds"] if run.name == "released" else 0
            threading.Timer(lag, sandbox.emulator.set_host, (host, state)).start()

    if trouble in ("crash", "hang"):
        (sandbox.work / trouble).touch()
    elif trouble == "chip fault":
        (sandbox.work / f"broken.{host}").touch()
        report("chip")
    else:
        if trouble == "maintenance" and run.name != "stock":
            sandbox.emulator.set_host(host, "maintenance", seconds=NOTICE_SECONDS)
        time.sleep(NOTICE_SECONDS if trouble == "maintenance" else 0)
        sandbox.control.daemons.kill_with_descendants(host)
        report("stopped")


def perform(run: Run, script: list[tuple[str, int]], delay: float, jax: Jax) -> None:
    time.sleep(delay)
    with contextlib.ExitStack() as stack:
        sandbox = start_cluster(run, stack)
        job = submit(run, sandbox, jax)
        progress = sandbox.work / "progress"
        wait_until(lambda: progress.exists() and progress.read_text().count("\n") > 5, "training")
        run.began = time.time()
        hosts = job.hosts
        for turn, (trouble, rank) in enumerate(script):
            hosts = job.hosts or hosts
            if run.name != "undisturbed":
                strike(run, sandbox, trouble, hosts[rank])
            time.sleep(max(run.began + (turn + 1) * run.arguments.slot - time.time(), 0))
            for unmet in ("crash", "hang"):
                (sandbox.work / unmet).unlink(missing_ok=True)
        lines = [line.split() for line in progress.read_text().splitlines()]
        run.steps = [(float(line[0]), int(line[1])) for line in lines]
        run.launches = [float(line) for line in (sandbox.work / "launches").read_text().split()]
        if run.name == "tpuslice":
            print(sandbox.output("tpuslice", "history", job), end="\n\n", flush=True)


def report(runs: list[Run], script: list[tuple[str, int]], arguments: argparse.Namespace) -> None:
    undisturbed, ours, *peers = runs
    whole = len(script) * arguments.slot

    def lost(run: Run, start: float, end: float) -> float:
        gains = [each.step_at(end) - each.step_at(start) for each in (undisturbed, run)]
        return (end - start) * (1 - gains[1] / gains[0])

    fabric = ours.fabric["lag_seconds"] + ours.fabric["form_seconds"]
    waits = {"chip fault": fabric, "host death": fabric, "hang": arguments.watchdog}
    rows = {}
    for turn, (trouble, _) in enumerate(script):
        span = turn * arguments.slot, (turn + 1) * arguments.slot
        total, wait = lost(ours, *span), waits.get(trouble, 0)
        redone, start_up = ours.redone_seconds(*span), ours.start_up_seconds(*span)
        # A warned job can save, so what it does again is not in the floor.
        unsaved = 0 if trouble == "maintenance" else redone
        rows[f"{turn + 1}. {trouble}"] = [
            *(total, wait, unsaved, start_up, total - wait - unsaved - start_up),
            *(lost(peer, *span) for peer in peers),
        ]
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    titles = ["tpuslice", "= waiting", "+ unsaved", "+ JAX start", "+ the rest"]
    print(
        f"{'Seconds lost':<16}"
        + "".join(f"{each:>12}" for each in titles + [peer.name for peer in peers])
    )
    for name, row in rows.items():
        print(f"{name:<16}" + "".join(f"{each:12.1f}" for each in row))
    total, wait, unsaved = rows["all"][:3]
    print(f"\ntpuslice lost {total / (wait + unsaved):.2f} times the floor (waiting + unsaved)")
    for run in runs[1:]:
        print(f"{run.name}: {1 - lost(run, 0, whole) / whole:.1%} of the undisturbed run's steps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1, help="of the five troubles")
    parser.add_argument("--scale", type=float, default=2, help="divides Google's times")
    parser.add_argument("--slot", type=float, default=100, help="seconds between troubles")
    parser.add_argument("--watchdog", type=int, default=60, help="seconds")
    parser.add_argument("--checkpoint", type=float, default=45, help="seconds between them")
    parser.add_argument("--alone", action="store_true", help="leave out the two peers")
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    troubles = chance.sample(TROUBLES * arguments.rounds, len(TROUBLES) * arguments.rounds)
    script = [(trouble, chance.randrange(2)) for trouble in troubles]
    names = ["undisturbed", "tpuslice"]
    with Sandbox(stock=True) as sandbox:
        version = sandbox.output("srun", "--version")
    print(version, flush=True)
    if not arguments.alone:
        names.append("released")
        if tuple(map(int, re.findall(r"\d+", version))) >= FIRST_TO_EXPEDITE:
            names.append("stock")
        else:
            print("stock at its best: not measured, since this Slurm has no expedited requeue")
    runs = [Run(name, arguments) for name in names]
    # One after another by some seconds, so that their JAX processes seldom start together.
    with jax_for_cpu() as jax, ThreadPoolExecutor(len(runs)) as pool:
        for done in [
            pool.submit(perform, run, script, 9 * turn, jax) for turn, run in enumerate(runs)
        ]:
            done.result()
        assert jax.metadata_requests == []
    report(runs, script, arguments)


if __name__ == "__main__":
    main()
