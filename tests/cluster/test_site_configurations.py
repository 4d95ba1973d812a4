"""Clusters as sites configure them: filters, patterns, configless nodes, auth/slurm, limits."""

import os
import re
import secrets
from pathlib import Path

import pytest

from harness import BUILD, wait_until
from harness.accounting import add_to_slurm_conf
from harness.machines import (
    configless,
    own_cgroups,
    own_mounts,
    restart_slurm,
    start_changed,
    terminate,
    wait_until_idle,
)
from harness.stub_cluster import installation

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="mounts need root")

LUA = """
local function limit(job)
    if job.min_nodes ~= slurm.NO_VAL and job.max_nodes ~= slurm.NO_VAL and job.max_nodes > 4 then
        return slurm.ERROR
    end
    return slurm.SUCCESS
end
function slurm_job_submit(job, partitions, uid)
    job.admin_comment = "billed to lab"
    if job.partition == "fast" then job.partition = "tpu" end
    return limit(job)
end
function slurm_job_modify(update, job, partitions, uid) return limit(update) end
"""


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    for name in ("10-first", "20-second"):
        text = f"echo {name} >>{directory}/ran; [ ! -e {directory}/fail-{name} ]"
        script(directory / "prolog.d" / name, text)
    return directory


@pytest.fixture(scope="module")
def sandbox(make_sandbox, site):
    made = make_sandbox(
        tpuslice_conf=[f"ChainProlog={site}/prolog.d/*", "DefaultFallback=auto"],
        slurm_conf=["JobRequeue=0"],
    )
    (made.dir / "job_submit.lua").write_text(LUA)
    add_to_slurm_conf(made, ["JobSubmitPlugins=tpuslice_size,lua,tpuslice"])
    restart_slurm(made)
    return made


def is_refused(sandbox, *options):
    return sandbox.run("sbatch", "--hold", *options, "--wrap=true", check=False).returncode != 0


@pytest.mark.smoke
@pytest.mark.parametrize(
    "request_",
    [
        ["--tpu-topology=2x4x4"],
        ["--tpu-topology=2x2x4", "--tpu-slices=2"],
        ["--tpu-topology=2x2x1", "--tpu-slices=1-8"],
        ["--comment=tpu-topology=2x4x4"],
        ["--tpu-topology=2x4x4", "--partition=fast"],
    ],
    ids=" ".join,
)
def test_a_filters_limit_on_nodes_holds_for_slices(sandbox, request_):
    assert is_refused(sandbox, *request_)


def test_a_filter_still_routes_and_labels_a_job_within_its_limit(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x4", "--partition=fast", "--hold", script="srun true")
    assert job["AdminComment"].startswith('billed to lab {"tpuslice":')
    update = ("scontrol", "update", f"JobId={job}")
    assert sandbox.run(*update, "Comment=tpu-topology=4x4x4", check=False).returncode
    sandbox.run(*update, "Comment=tpu-topology=2x2x2")
    sandbox.run("scontrol", "release", job)
    assert len(job.wait_completed().hosts) == 2


def test_the_counts_that_a_filter_was_shown_are_not_taken_for_the_users(sandbox):
    def request(*options):
        return sandbox.sbatch("--tpu-topology=2x2x4", "--hold", *options)["AdminComment"]

    # Counts that the user has spelt out forbid a fallback.
    assert "none" in request("--nodes=4") and "none" not in request()
    assert is_refused(sandbox, "--tpu-topology=2x2x4", "--nodes=1")


def test_a_pattern_runs_every_script_in_slurms_order_up_to_a_failure(sandbox, site):
    (site / "ran").write_text("")
    sandbox.run("srun", "--partition=cpu", "--nodelist=cpu0", "true")
    assert (site / "ran").read_text().split() == ["20-second", "10-first"]
    (site / "ran").write_text("")
    (site / "fail-20-second").touch()
    prolog = sandbox.dir / "scripts/prolog-node"
    failed = sandbox.run(prolog, env={"SLURMD_NODENAME": "cpu1"}, check=False)
    (site / "fail-20-second").unlink()
    assert failed.returncode == 1 and (site / "ran").read_text().split() == ["20-second"]


@pytest.mark.parametrize(
    ("options", "recovers"),
    [(["--tpu-fallback=auto"], True), (["--tpu-max-restarts=1"], True), ([], False)],
    ids=["fallback", "restarts", "neither"],
)
def test_under_job_requeue_0_a_job_recovers_if_it_asked(sandbox, options, recovers):
    script = "echo started; [ $SLURM_RESTART_COUNT ] || srun sleep infinity"
    job = sandbox.sbatch("--tpu-topology=2x2x2", *options, script=script).wait_for_output("started")
    sandbox.fail(job.hosts[1])
    if recovers:
        assert job.wait_for_output("started", 2).wait_completed()["Restarts"] == "1"
    else:
        assert job.wait_ended().state == "NODE_FAIL"
        assert "under JobRequeue=0" in sandbox.output("tpuslice", "check", check=False)


def test_check_warns_of_a_reservation_that_splits_a_cube(sandbox):
    def warnings(nodes):
        name = "ReservationName=lab"
        when = ("StartTime=now+1day", "Duration=5", "Users=root")
        sandbox.run("scontrol", "create", "reservation", name, *when, f"Nodes={nodes}")
        printed = sandbox.output("tpuslice", "check", check=False)
        sandbox.run("scontrol", "delete", name)
        return printed.count("reservation lab splits cubes c0,")

    assert warnings("tpu[0001-0015]") == 1
    assert warnings("tpu[0000-0015],cpu0") == 0


@needs_root
def test_a_configless_node_is_sent_tpuslice_conf(own_sandbox, tmp_path):
    ran = tmp_path / "ran"
    epilog = script(tmp_path / "epilog", f"echo $SLURMD_NODENAME >>{ran}")
    sandbox = own_sandbox(
        watch=False,
        slurm_conf=["SlurmctldParameters=enable_configless"],
    )
    (sandbox.dir / "site.conf").write_text(f"ChainEpilog={epilog}\n")
    with (sandbox.dir / "tpuslice.conf").open("a") as conf:
        conf.write("Include site.conf\n")
    # The sandbox's wrappers would lead a node to the controller's files.
    fragment = sandbox.dir / "tpuslice.slurm.conf"
    text = fragment.read_text()
    for name in ("prolog-node", "epilog-node", "health-check"):
        wrapper = sandbox.dir / "scripts" / name
        text = text.replace(str(wrapper), wrapper.read_text().split()[-2])
    fragment.write_text(text)
    slurm_conf = sandbox.dir / "slurm.conf"
    slurm_conf.write_text(slurm_conf.read_text().replace(str(fragment), fragment.name))
    restart_slurm(sandbox)
    with configless(sandbox, "tpu0000", "cpu0"):
        job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0000", script="srun true")
        job.wait_completed()
        sandbox.sbatch("-p", "cpu", "-w", "cpu0", script="srun true").wait_completed()
        wait_until_idle(sandbox)
    assert sorted(ran.read_text().split()) == ["cpu0", "tpu0000"]


def test_the_epilog_in_slurm_conf_runs_on_a_node_that_has_no_tpuslice_conf(sandbox, tmp_path):
    epilog = script(tmp_path / "epilog", f"touch {tmp_path}/ran")
    conf = (sandbox.dir / "slurm.conf").read_text()
    for directory in ("state", "spool"):
        conf = conf.replace(f"{sandbox.dir}/{directory}", f"{tmp_path}/{directory}")
    (tmp_path / "slurm.conf").write_text(f"Epilog={epilog}\n{conf}")
    env = {"SLURM_CONF": str(tmp_path / "slurm.conf"), "SLURM_SCRIPT_CONTEXT": "epilog_slurmd"}
    in_force = sandbox.dir / "state/tpuslice/tpuslice.conf"
    away = in_force.rename(in_force.with_suffix(".away"))
    ours = BUILD / "libexec/tpuslice/epilog-node"
    result = sandbox.run(ours, env=env | {"SLURMD_NODENAME": "cpu1"}, check=False)
    away.rename(in_force)
    assert result.returncode == 1 and "no configuration" in sandbox.node("cpu1")["Reason"]
    # A newer Slurm runs every Epilog line itself.
    assert (tmp_path / "ran").exists() == (installation().slurm_release < (24, 5))


def runs_and_recovers(sandbox, *enter, user=""):
    show = "srun printenv JAX_COORDINATOR_ADDRESS; [ $SLURM_RESTART_COUNT ] || srun sleep infinity"
    submit = ("sbatch", "--parsable", "--tpu-topology=2x2x2", "--wrap", show)
    job_id = sandbox.output(*enter, *submit, user=user)
    output = sandbox.work / f"slurm-{job_id}.out"

    def addresses():
        return output.read_text().count("127.0.") if output.exists() else 0

    wait_until(lambda: addresses() == 2, "the first attempt")
    sandbox.fail(sandbox.slices()[0]["hosts"][1])
    wait_until(lambda: addresses() == 4, "the second attempt")
    wait_until(lambda: not sandbox.output(*enter, "squeue", "--noheader"), "the end")
    assert "JobState=COMPLETED" in sandbox.output(*enter, "scontrol", "show", "job", job_id)
    wait_until(lambda: not sandbox.slices(), "deforming")


@needs_root
@pytest.mark.skipif(installation().slurm_release < (23, 11), reason="auth/slurm came with 23.11")
def test_a_job_runs_and_recovers_without_munge(own_sandbox):
    sandbox = own_sandbox()
    (sandbox.dir / "slurm.key").touch(0o600)
    (sandbox.dir / "slurm.key").write_bytes(secrets.token_bytes(1024))
    terminate(sandbox.control, "watch", "slurmctld", *sandbox.control.hosts)
    add_to_slurm_conf(sandbox, ["AuthType=auth/slurm", "CredType=cred/slurm"])
    sandbox.stop_daemon("munged")
    with own_mounts(sandbox, "mkdir /run/slurm /run/slurmctld") as enter:
        for name in ("slurmctld", *sandbox.control.hosts):
            start_changed(sandbox, name, enter)
            # One by one, since on one machine they all bind the same socket.
            wait_until(lambda name=name: sandbox.log(name).count("started on") > 1, name)
        wait_until_idle(sandbox, *enter)
        start_changed(sandbox, "watch", enter)
        runs_and_recovers(sandbox, *enter)


@pytest.mark.skipif(installation().slurm_release < (23, 2), reason="rate limits came with 23.02")
def test_a_users_job_runs_and_recovers_under_a_tight_rate_limit(own_sandbox, ordinary_user):
    limit = "SlurmctldParameters=rl_enable,rl_bucket_size=3,rl_refill_rate=1"
    sandbox = own_sandbox(slurm_conf=[limit])
    runs_and_recovers(sandbox, user=ordinary_user)
    assert "RPC rate limit exceeded" in sandbox.log()


@needs_root
@pytest.mark.skipif(not Path("/sys/fs/cgroup/freezer").exists(), reason="v2 needs systemd running")
def test_a_job_runs_and_recovers_in_cgroups(own_sandbox):
    plugins = ["ProctrackType=proctrack/cgroup", "TaskPlugin=task/cgroup", "PrologFlags=Contain"]
    sandbox = own_sandbox()
    terminate(sandbox.control, "slurmctld", *sandbox.control.hosts)
    add_to_slurm_conf(sandbox, plugins)
    limits = "CgroupPlugin=cgroup/v1\nConstrainDevices=yes\nConstrainRAMSpace=yes\n"
    (sandbox.dir / "cgroup.conf").write_text(limits)
    with own_cgroups(sandbox) as enter:
        for name in ("slurmctld", *sandbox.control.hosts):
            start_changed(sandbox, name, enter)
        wait_until_idle(sandbox)
        inside = sandbox.output("srun", "--tpu-topology=2x2x1", "cat", "/proc/self/cgroup")
        assert re.search(r"devices:.*/job_\d+/step_0", inside)
        runs_and_recovers(sandbox)
