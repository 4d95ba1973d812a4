"""Records what the build under test stores, as samples for the releases that follow it."""

import argparse
import contextlib
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import Job, Sandbox, wait_until
from harness.attempts import script, wait_for_tasks
from harness.elastic import members, submit_head
from harness.fabric import slice_of
from harness.rigs import ExecRig, Rig
from harness.watching import by_hand, heartbeat, node_records, state_file

SETTINGS = """
    CheckpointTime=1h SliceLinger=1h FallbackAfter=1 SurveyInterval=1 Probation=3600
    MaxProbation=7200 FabricRequestRate=60 FormTimeout=400 DeformTimeout=200 AllowPlainJobs=yes
    DefaultHealth=degraded DefaultFallback=auto MaxRecoveries=6 ProgressTime=10m SpareCubes=0
    StarvationAfter=12h ProbeIntervalMs=400 MaintenanceLead=30m CheckHosts=yes BindTasks=no
    ChipReleaseTimeout=50 PathwaysLauncher=env PathwaysServerImage=server PathwaysProxyImage=proxy
    PathwaysScratch=gs://scratch ChainProlog=/bin/true ChainEpilog=/bin/true
    ChainPrologSlurmctld=/bin/true ChainEpilogSlurmctld=/bin/true ChainHealthCheck=/bin/true
"""
LOGGING_PLUGIN = """
function slurm_job_submit() return slurm.SUCCESS end
function slurm_job_modify(update)
    slurm.log_info("%s", update.admin_comment or "")
    return slurm.SUCCESS
end
"""


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Keeps one of the lines that differ only in their numbers."""
    kinds = {re.sub(r"\d+", "0", line): line for line in lines}
    path.write_text("".join(f"{line}\n" for line in kinds.values()))


@contextlib.contextmanager
def watching_job_records(sandbox: Sandbox) -> Iterator[list[str]]:
    seen: list[str] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            listing = sandbox.output("squeue", "-h", "--states=all", "--Format=admin_comment:9000")
            seen.extend(line.strip() for line in listing.splitlines() if '"tpuslice"' in line)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def log_patches(sandbox: Sandbox) -> None:
    """Nothing stores a patch, so a plugin that runs before ours has to see it."""
    (sandbox.dir / "job_submit.lua").write_text(LOGGING_PLUGIN)
    fragment = sandbox.dir / "tpuslice.slurm.conf"
    fragment.write_text(fragment.read_text().replace("JobSubmitPlugins=", "JobSubmitPlugins=lua,"))
    sandbox.restart("slurmctld")


def submit(sandbox: Sandbox, *options: str) -> Job:
    job = sandbox.sbatch(*options, script=script(until=9))
    wait_for_tasks(job)
    return job


def wait_for_phase(job: Job, phase: str) -> None:
    def is_reached() -> bool:
        return bool(job.record.get("recovery", {}).get("phase") == phase)

    wait_until(is_reached, f"the phase {phase}")


def run_jobs(sandbox: Sandbox) -> None:
    shrinking = submit(sandbox, "--tpu-topology=4x4x8", "--tpu-fallback=auto")
    sandbox.kill("tpu0031")
    wait_for_tasks(shrinking, attempt=1)
    sandbox.cancel_all()

    sandbox.drain("tpu[0004-0030]")
    options = ("--tpu-topology=2x2x2", "--tpu-slices=1-2", "--tpu-fallback=auto", "--tpu-regrow")
    regrowing = submit(sandbox, *options)
    sandbox.fail("tpu0003")
    wait_for_tasks(regrowing, attempt=1)
    sandbox.repair("tpu0003")
    wait_for_phase(regrowing, "doomed")
    sandbox.cancel_all()

    waiting = submit(sandbox, "--tpu-topology=2x2x2", "--tpu-slices=2", "--tpu-fallback=none")
    sandbox.fail("tpu0003", "link")
    wait_for_phase(waiting, "waiting")
    sandbox.repair("tpu0003")
    sandbox.cancel_all()

    sandbox.resume("tpu[0004-0015]")
    spot = submit(sandbox, "--tpu-topology=2x2x1", "--nodelist=tpu0008")
    sandbox.fail("tpu0008", "preempting")
    wait_for_phase(spot, "waiting")
    sandbox.cancel_all()

    held = sandbox.sbatch("--tpu-topology=2x2x1", "--hold", script="exit 1")
    sandbox.run("scontrol", "update", f"JobId={held}", "AdminComment=rack 7")
    sandbox.run("scontrol", "release", held)
    held.wait_ended()
    sandbox.sbatch("--tpu-topology=2x2x1", script="true").wait_completed()


def record_head(sandbox: Sandbox, samples: Path) -> None:
    options = ("--tpu-topology=2x2x4", "--tpu-slices=1-3", "--worker=sleep infinity")
    head = submit_head(sandbox, "elastic", *options, "sleep", "infinity")
    job = sandbox.job(members(head, "--wait-for=2")["slices"][0]["job"])
    shutil.copy(next(sandbox.work.glob(f"tpuslice-{head}.*")), samples / "members.json")
    write_lines(samples / "tether.txt", [job["Comment"]])
    write_lines(samples / "owner.txt", [job.record["grant"]["slices"][0]["name"]])
    sandbox.cancel_all()


def record_nodes(sandbox: Sandbox, samples: Path) -> None:
    sandbox.resume("tpu[0016-0030]")
    sandbox.run("scontrol", "update", "NodeName=tpu0000", 'Extra={"rack":7}')
    sandbox.run("scontrol", "update", "NodeName=tpu0001", "Extra=rack 7")
    sandbox.sbatch("--tpu-topology=2x2x1", script="true").wait_completed()
    sandbox.repair("tpu0008")
    sandbox.emulator.set_cube("c0", degraded=True)
    sandbox.emulator.set_host("tpu0017", "maintenance", seconds=7 * 86400)
    by_hand(sandbox, "form", slice_of("by-hand", "2x2x2", 18))
    wanted = {"degraded", "foreign", "end_time", "warm"}
    wait_until(lambda: wanted <= set().union(*node_records(sandbox).values()), "node records")
    extras = (sandbox.node(host).get("Extra", "") for host in sandbox.hosts)
    write_lines(samples / "nodes.txt", (extra for extra in extras if "tpuslice" in extra))


def record_cluster(samples: Path) -> None:
    with Sandbox(cubes=2, tpuslice_conf=SETTINGS.split(), slurm_conf=["KillWait=1"]) as sandbox:
        log_patches(sandbox)
        with watching_job_records(sandbox) as records:
            run_jobs(sandbox)
            record_head(sandbox, samples)
        write_lines(samples / "jobs.txt", records)
        write_lines(samples / "patches.txt", re.findall(r"tpuslice-patch:.*", sandbox.log()))
        record_nodes(sandbox, samples)
        sandbox.emulator.add_fault(kind="status", count=-1)
        wait_until(lambda: heartbeat(sandbox).get("troubles"), "a trouble")
        for name in ("faults.json", "heartbeat.json", "totals.json", "tpuslice.conf"):
            shutil.copy(state_file(sandbox, name), samples / name)


def record_request_in_flight(kind: type[Rig], samples: Path) -> None:
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        rig = kind(Path(directory), stack)
        rig.hold_forming()
        driver = rig.driver()
        driver.send("form", slice_of((samples / "owner.txt").read_text().strip(), "2x2x4"))
        wait_until(rig.is_holding, "a request in flight")
        shutil.copytree(driver.state / "operations", samples / "operations", dirs_exist_ok=True)
        rig.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new one")
    samples = parser.parse_args().directory
    samples.mkdir()
    record_cluster(samples)
    for kind in (Rig, ExecRig):
        record_request_in_flight(kind, samples)


if __name__ == "__main__":
    main()
