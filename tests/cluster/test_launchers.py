"""The recipes of docs/launchers.md, with the real packages."""

import re
import socket
from pathlib import Path

import pytest

from harness import wait_until
from harness.paths import CHECKOUT

pytestmark = pytest.mark.launchers

RECIPES = CHECKOUT / "docs/examples/launchers"
PROGRAMS = CHECKOUT / "build/conda/launchers/bin"
PYTHON = PROGRAMS / "python"
BOTH_WORKERS = ["worker 0 of a 2x2x2", "worker 1 of a 2x2x2"]
PATIENCE_S = 300

# The chip's error reaches the program before the fabric shows it.
FAULTY_DRIVER = """
import os, pathlib, with_submitit

def train():
    if not os.environ.get("SLURM_RESTART_COUNT"):
        pathlib.Path("broken").write_text(os.environ["SLURM_JOB_ID"])
        raise RuntimeError("the chip has halted")
    return "second attempt"

print(with_submitit.run(train, "2x2x2"))
"""

# Ray finds its own address by asking for a route to a public one, and has no setting against that.
RAY_ON_LOOPBACK = """
import importlib, sys

class Finder:
    def find_spec(self, name, path, target=None):
        if name == "ray._private.services":
            utilities = importlib.import_module("ray._common.network_utils")
            utilities._node_ip_address_from_perspective = lambda address: "127.0.0.1"

sys.meta_path.insert(0, Finder())
"""


def count_unroutable():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


@pytest.fixture(autouse=True)
def nothing_looks_beyond_loopback():
    before = count_unroutable()
    yield
    assert count_unroutable() == before


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    # Ray and Dask have no setting that keeps every one of their ports on loopback.
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == [], (
        "run these with `make test-launchers`, which gives them a network of their own"
    )
    return make_sandbox(tpuslice_conf=["FaultGrace=30", "Probation=0"])


@pytest.fixture
def env(sandbox):
    return {
        "PATH": f"{PROGRAMS}:{sandbox.env['PATH']}",
        "PYTHONPATH": str(RECIPES),
        # No name server is asked.
        "RES_OPTIONS": "attempts:0",
        "GRPC_DNS_RESOLVER": "native",
    }


def test_submitit_runs_a_function_on_a_slice(sandbox, env):
    result = sandbox.output(PYTHON, RECIPES / "with_submitit.py", "2x2x2", env=env)
    assert result == "worker 0 of a 2x2x2"


def test_submitit_returns_the_result_of_the_attempt_after_a_fault(sandbox, env):
    driver = sandbox.start(PYTHON, "-c", FAULTY_DRIVER, env=env)
    mark = sandbox.work / "broken"
    job = sandbox.job(wait_until(lambda: mark.exists() and mark.read_text(), "the first attempt"))
    [host, _] = sandbox.expand(job.record["grant"]["slices"][0]["hosts"])
    wait_until(lambda: list(sandbox.work.glob(f"logs/{job}_0_result.pkl")), "its error")
    sandbox.fail(host)
    stdout, stderr = driver.communicate(timeout=PATIENCE_S)
    assert (stdout.strip(), driver.returncode) == ("second attempt", 0), stderr


def test_dask_gets_a_slice_for_each_worker(sandbox, env):
    command = (PYTHON, RECIPES / "with_dask.py", "127.0.0.1")
    lines = sandbox.output(*command, env=env, timeout=PATIENCE_S).splitlines()
    assert len(set(lines)) == 2
    assert all(line.endswith(" is a 2x2x1") for line in lines)


def test_rays_nodes_form_one_slice(sandbox, env, tmp_path_factory):
    home = tmp_path_factory.mktemp("ray")
    # Without this file Ray asks metadata servers for its cloud, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / "sitecustomize.py").write_text(RAY_ON_LOOPBACK)
    env |= {
        "HOME": str(home),
        "RAY_TMPDIR": str(sandbox.work),
        "PYTHONPATH": str(home),
        "RAY_CPUS": "1",
        "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(100 << 20),
    }
    command = (RECIPES / "ray.sbatch", PYTHON, RECIPES / "with_ray.py")
    job = sandbox.job(
        sandbox.output("sbatch", "--parsable", "--tpu-topology=2x2x2", *command, env=env)
    )
    job.wait_for("COMPLETED", "FAILED", seconds=PATIENCE_S)
    assert re.findall(r"^worker .*", job.wait_completed().output, re.M) == BOTH_WORKERS


def test_lightning_goes_on_from_its_checkpoint_after_a_fault(sandbox, env):
    env |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONUNBUFFERED": "1"}
    script = f"srun --tpu-framework=torch-xla python {RECIPES}/with_lightning.py 1000000"
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--ntasks-per-node=1", script=script, env=env)
    checkpoint = sandbox.work / f"checkpoints-{job}/last.ckpt"
    wait_until(lambda: checkpoint.exists() or "Error" in job.output, "a checkpoint", PATIENCE_S)
    assert checkpoint.exists(), job.output
    sandbox.fail(job.hosts[1])
    wait_until(lambda: job.output.count("processes start") == 2, "the restart", PATIENCE_S)
    first, second = re.findall(r"2 processes start at epoch (\d+)", job.output)
    assert int(first) == 0 < int(second)


def test_snakemake_runs_a_rule_on_a_slice(sandbox):
    [command] = re.findall(r"^# (snakemake .*)", (RECIPES / "Snakefile").read_text())
    env = {"HOME": str(sandbox.work)}
    sandbox.run("sh", "-c", f"{command} -s {RECIPES}/Snakefile", env=env, timeout=PATIENCE_S)
    assert sorted((sandbox.work / "trained.txt").read_text().splitlines()) == BOTH_WORKERS
