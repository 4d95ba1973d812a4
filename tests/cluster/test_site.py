"""What a site may already have: a submit plugin, slurmrestd, a backup, cloud and dynamic nodes."""

import json
import os
import re

import pytest

from harness import wait_until
from harness.accounting import add_to_slurm_conf, server
from harness.stub_cluster import installation

LUA = """
function slurm_job_submit(job, partitions, uid)
    job.admin_comment = job.name == "text" and "billed to lab" or '{"project":"lab"}'
    return slurm.SUCCESS
end
function slurm_job_modify(update, job, partitions, uid) return slurm.SUCCESS end
"""
# Slurm tells controllers apart by host name, and this one resolves to 127.0.0.2.
BACKUP_NAME = "2130706434"


def test_a_sites_submit_plugin_keeps_its_admin_comment(own_sandbox):
    sandbox = own_sandbox(watch=False)
    (sandbox.dir / "job_submit.lua").write_text(LUA)
    add_to_slurm_conf(sandbox, ["JobSubmitPlugins=lua,tpuslice"])
    sandbox.restart("slurmctld")
    show = "srun printenv TPU_TOPOLOGY"
    with_json = sandbox.sbatch("--tpu-topology=2x2x1", script=show).wait_completed()
    with_text = sandbox.sbatch("--tpu-topology=2x2x1", "-J", "text", script=show).wait_completed()
    assert with_json.output == with_text.output == "2x2x1\n"
    assert json.loads(with_json["AdminComment"])["project"] == "lab"
    assert with_text["AdminComment"].startswith('billed to lab {"tpuslice":')


def test_slurmrestd_submits_through_the_comment(sandbox, ordinary_user):
    release = installation().slurm_release
    is_old = release < (23, 0)
    api = 38 if is_old else 40 if release < (24, 11) else 42

    def submit(comment):
        job = {
            "comment": comment,
            "current_working_directory": str(sandbox.work),
            "environment": {"PATH": sandbox.env["PATH"]}
            if is_old
            else [f"PATH={sandbox.env['PATH']}"],
        }
        body = json.dumps({"script": "#!/bin/sh\nsrun printenv TPU_TOPOLOGY\n", "job": job})
        request = (
            f"POST /slurm/v0.0.{api}/job/submit HTTP/1.1\r\nHost: localhost\r\n"
            f"Content-Type: application/json\r\nAccept: application/json\r\n"
            f"Connection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        # It trusts only a pipe that the same user made.
        serve = f"cat | slurmrestd -a rest_auth/local -s {'v0.0.38' if is_old else 'slurmctld'}"
        env = {"SLURMRESTD_SECURITY": "disable_unshare_sysv,disable_unshare_files"}
        reply = sandbox.output(
            "sh", "-c", serve, input=request, user=ordinary_user, env=env, check=False
        )
        return json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]

    job = sandbox.job(submit("tpu-topology=2x2x2 tpu-slices=2")["job_id"])
    assert job.wait_completed().output.split() == ["2x2x2"] * 4
    assert submit("tpu-topology=3x3x3")["errors"]


@pytest.mark.skipif(os.getuid() != 0, reason="a second host name needs root")
def test_a_backup_controller_takes_over_with_jobs_running(own_sandbox):
    sandbox = own_sandbox(slurm_conf=["SlurmctldTimeout=30", "MessageTimeout=10"])
    if sandbox.run("unshare", "--uts", "true", check=False).returncode:
        pytest.skip("this machine allows no UTS namespace")
    add_to_slurm_conf(sandbox, [f"SlurmctldHost={BACKUP_NAME}(127.0.0.2)"])
    for daemon in ["slurmctld", "watch", *sandbox.hosts]:
        sandbox.restart(daemon)
    before = sandbox.sbatch("--tpu-topology=2x4x4", script="echo up; sleep infinity")
    before.wait_for_output("up")
    backup = f"echo {BACKUP_NAME} > /proc/sys/kernel/hostname && exec slurmctld -D"
    with server(sandbox, "backup", "unshare", "--uts", "sh", "-c", backup):
        wait_until(lambda: "background mode" in sandbox.log("backup"), "the backup to stand by")
        sandbox.run("scontrol", "takeover", check=False)  # may time out, and still take effect
        wait_until(lambda: "Running as primary" in sandbox.log("backup"), "the takeover")
        wait_until(lambda: not sandbox.control.daemons.running("slurmctld"), "the primary to stop")
        after = sandbox.sbatch("--tpu-topology=2x4x4", script="true").wait_completed()
        assert not set(before.hosts) & set(after.hosts)
        assert before.state == "RUNNING"
        before.cancel()
        wait_until(lambda: not sandbox.slices(), "the backup's epilog to deform both")


def test_dynamic_nodes_join_their_cube_as_they_are_created(own_sandbox):
    dynamic = ["SelectType=select/tpuslice_cons_tres", "MaxNodeCount=100", "TreeWidth=65533"]
    sandbox = own_sandbox(
        watch=False,
        slurm_conf=[*dynamic, "PartitionName=all Nodes=ALL"],
        tpuslice_conf=["Cube=later Pod=p0 Nodes=new[00-15]"],
    )
    trial = ("sbatch", "--test-only", "-p", "all", "--tpu-topology=4x4x8", "--wrap=true")
    assert "the nearest that fits" in sandbox.run(*trial, check=False).stderr
    node = ("CPUs=8", "RealMemory=16000", "State=CLOUD", "NodeAddr=" + ",".join(["127.0.0.1"] * 8))
    for names in ("new[08-15]", "new[00-07]"):
        sandbox.run("scontrol", "create", f"NodeName={names}", *node)
    assert re.search(r"new\[00-15\]", sandbox.run(*trial).stderr)


def test_the_watcher_leaves_a_record_alone_while_the_submit_plugin_is_off(own_sandbox):
    sandbox = own_sandbox(watch=False)
    sandbox.drain("tpu0000")
    job = sandbox.sbatch("--tpu-topology=4x4x4")
    before = job["AdminComment"]
    conf = sandbox.dir / "slurm.conf"
    conf.write_text(conf.read_text() + "JobSubmitPlugins=all_partitions\n")
    sandbox.restart("slurmctld")
    sandbox.run("tpuslice", "watch", "--once")
    assert "tpuslice-notes" in sandbox.log()
    assert job["AdminComment"] == before
