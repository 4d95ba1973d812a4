"""A site's own prologs and epilogs run, or the host takes no job, whatever else is broken."""

import shutil

import pytest

from harness import BUILD, wait_until

HOST = "tpu0000"
REQUESTS = {HOST: "--tpu-topology=2x2x1", "cpu0": "--partition=cpu"}
CHAINS = ("ChainProlog", "ChainEpilog", "ChainPrologSlurmctld", "ChainEpilogSlurmctld")
SITE_SCRIPT = """#!/bin/sh
echo "$SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID" >>"${0%/*}/ran"
[ ! -e "${0%/*}/fail-$SLURM_SCRIPT_CONTEXT" ]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    (directory / "ran").touch()
    (directory / "script").write_text(SITE_SCRIPT)
    (directory / "script").chmod(0o755)
    return directory


@pytest.fixture(scope="module")
def sandbox(make_sandbox, site):
    """The tests run the health check themselves."""
    return make_sandbox(
        watch=False,
        slurm_conf=["HealthCheckInterval=0"],
        tpuslice_conf=[f"{key}={site}/script" for key in CHAINS],
    )


@pytest.fixture
def spoil(sandbox):
    """Adds a line to tpuslice.conf, or removes it, and takes away the controller's good copy."""
    conf, in_force = sandbox.dir / "tpuslice.conf", sandbox.dir / "state/tpuslice/tpuslice.conf"
    good = {path: path.read_text() for path in (conf, in_force)}
    for kept in sandbox.dir.glob("spool/*/tpuslice.conf"):
        kept.unlink()

    def spoil(line):
        in_force.unlink()
        if line:
            conf.write_text(f"{good[conf]}{line}\n")
        else:
            conf.unlink()

    def mend():
        for path, text in good.items():
            path.write_text(text)

    spoil.mend = mend
    yield spoil
    mend()


def run_script(sandbox, name, host):
    script = BUILD / "libexec/tpuslice" / name
    return sandbox.run(script, env={"SLURMD_NODENAME": host}, check=False).returncode


def reason(sandbox, host):
    return sandbox.output("sinfo", "--noheader", f"--nodes={host}", "--states=DRAIN", "--format=%E")


def ran(site, job):
    lines = (line.split() for line in (site / "ran").read_text().splitlines())
    return {context for context, *job_id in lines if job_id == [job.id]}


def start(sandbox, host):
    job = sandbox.sbatch(REQUESTS[host], f"--nodelist={host}", script="echo up; sleep infinity")
    return job.wait_for_output("up")


def end(sandbox, job):
    job.cancel()
    wait_until(lambda: not sandbox.queue(), "the epilogs")


@pytest.mark.parametrize("line", ["SpareCubs=1", None], ids=["typo", "missing"])
def test_a_host_whose_epilog_is_unknown_takes_no_job_until_an_admin_says(sandbox, spoil, line):
    job = start(sandbox, "cpu0")
    spoil(line)
    end(sandbox, job)
    assert reason(sandbox, "cpu0").startswith("Epilog error: no configuration: ")
    assert "tpuslice.conf" in reason(sandbox, "cpu0")
    spoil.mend()
    assert run_script(sandbox, "health-check", "cpu0") == 0
    assert reason(sandbox, "cpu0").startswith("Epilog error")


def test_a_host_that_has_kept_a_good_copy_runs_the_epilog_and_stays(sandbox, site, spoil):
    run_script(sandbox, "health-check", "cpu0")
    job = start(sandbox, "cpu0")
    spoil("SpareCubs=1")
    end(sandbox, job)
    assert "epilog_slurmd" in ran(site, job)
    assert reason(sandbox, "cpu0") == ""


@pytest.mark.parametrize("host", REQUESTS)
@pytest.mark.parametrize("script", ["prolog-node", "health-check"])
def test_a_host_without_a_configuration_is_out_until_it_has_one(sandbox, spoil, script, host):
    spoil("SpareCubs=1")
    assert run_script(sandbox, script, host) != 0
    assert "unknown key SpareCubs" in reason(sandbox, host)
    spoil.mend()
    run_script(sandbox, "health-check", host)
    assert reason(sandbox, host) == ""


@pytest.mark.parametrize("lifted", ["tpuslice: chip error", "tpuslice: host check: no driver"])
def test_a_failed_epilog_outlasts_a_drain_that_would_be_lifted(sandbox, site, lifted):
    job = start(sandbox, HOST)
    sandbox.drain(HOST, lifted)
    (site / "fail-epilog_slurmd").touch()
    end(sandbox, job)
    (site / "fail-epilog_slurmd").unlink()
    sandbox.run("tpuslice", "watch", "--once")
    run_script(sandbox, "health-check", HOST)
    assert reason(sandbox, HOST) == f"Epilog error: {site}/script ended with status 1"


def test_the_controllers_scripts_run_despite_a_bad_inventory(sandbox, site, spoil):
    run_script(sandbox, "health-check", "cpu0")
    spoil("Pod=p9 Generation=v9")
    job = start(sandbox, "cpu0")
    end(sandbox, job)
    assert {"prolog_slurmctld", "epilog_slurmctld"} <= ran(site, job)


def test_no_job_starts_while_the_controllers_prolog_is_unknown(sandbox, spoil):
    run_script(sandbox, "health-check", "cpu0")
    spoil("ChainPrologSlurmctdl=/bin/true")
    result = sandbox.run("srun", "--partition=cpu", "--nodelist=cpu0", "echo", "ran", check=False)
    assert result.returncode != 0 and result.stdout == ""
    wait_until(lambda: not sandbox.queue(), "the epilogs")


def test_the_controllers_prolog_fails_if_its_program_is_gone(sandbox, tmp_path):
    alone = shutil.copy(BUILD / "libexec/tpuslice/prolog-controller", tmp_path)
    assert sandbox.run(alone, env={"SLURM_JOB_ID": "1"}, check=False).returncode == 1


def test_scripts_that_only_slurm_conf_names_still_run(own_sandbox, tmp_path):
    script, ran = tmp_path / "script", tmp_path / "ran"
    script.write_text(SITE_SCRIPT)
    script.chmod(0o755)
    ran.touch()
    sandbox = own_sandbox(watch=False)
    conf = sandbox.dir / "slurm.conf"
    lines = "".join(f"{key.removeprefix('Chain')}={script}\n" for key in CHAINS)
    conf.write_text(lines + conf.read_text())
    for daemon in (*REQUESTS, "slurmctld"):
        sandbox.restart(daemon)
    for host, request in REQUESTS.items():
        job = sandbox.sbatch(request, f"--nodelist={host}", script="true").wait_completed()
        wait_until(lambda: not sandbox.queue(), "the epilogs")
        assert sorted(
            line for line in ran.read_text().splitlines() if line.endswith(f" {job}")
        ) == [
            f"{when}_{daemon} {job}"
            for when in ("epilog", "prolog")
            for daemon in ("slurmctld", "slurmd")
        ]
