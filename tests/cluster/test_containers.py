"""The manual's recipes for Apptainer, run by an ordinary user as a lab runs them."""

import json
import os
import re
import shlex
import shutil
import sys

import pytest

from harness import CHECKOUT, wait_until
from harness.elastic import leased_ports, submit_head
from harness.paths import CONDA

pytestmark = pytest.mark.conda

APPTAINER = CONDA.parent / "containers/bin"
MANUAL = (CHECKOUT / "docs/containers.md").read_text()

TASK = """
import json, os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
seen = {name: os.environ.get(name) for name in ("TPU_WORKER_ID", "TPU_TOPOLOGY", "SLURM_PROCID")}
seen["is_inside"] = os.path.exists("/inside")
seen["dev"] = [os.stat(path).st_dev for path in ("/dev", "/sys/bus", "/tmp")]
seen["network"] = os.readlink("/proc/self/ns/net")
print(json.dumps(seen), flush=True)
if "TPUSLICE_RESTART_REASON" not in os.environ:
    signal.sigwait([signal.SIGTERM])
    print("warned", flush=True)
"""


@pytest.fixture(scope="module")
def image(sandbox):
    """A directory as an image. It borrows the host's /usr, so that nothing is downloaded."""
    root = sandbox.work / "image"
    for name in ("usr", "tmp", "var/tmp", "proc", "sys", "dev", "etc", ".singularity.d"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("inside", "etc/passwd", "etc/group"):
        (root / name).touch()
    return root


@pytest.fixture
def run(sandbox, image, ordinary_user):
    env = {"PATH": f"{sandbox.env['PATH']}:{APPTAINER}", "APPTAINER_BIND": "/usr"}
    options = {"env": env, "user": ordinary_user}
    if sandbox.run("unshare", "--user", "--mount", "true", check=False, **options).returncode:
        pytest.skip("Apptainer needs user namespaces")
    assert (APPTAINER / "apptainer").exists(), "make test-conda installs it"
    if sandbox.run("test", "-x", APPTAINER / "apptainer", check=False, **options).returncode:
        pytest.skip("an ordinary user cannot reach this checkout")
    return options


def test_a_task_has_the_chips_the_environment_and_the_warning(sandbox, image, run):
    [recipe] = re.findall(r"^srun (apptainer exec .*) train\.sif python train\.py$", MANUAL, re.M)
    script = f"srun {recipe} {image} {sys.executable} -c {shlex.quote(TASK)}"
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script, **run).wait_for_output("network", 2)
    seen = [json.loads(line) for line in job.output.splitlines() if line.startswith("{")]
    assert sorted(task["TPU_WORKER_ID"] + task["SLURM_PROCID"] for task in seen) == ["00", "11"]
    for task in seen:
        assert task["is_inside"] and task["TPU_TOPOLOGY"] == "2x2x2"
        # The host's own file systems, so every device file and the lock file are there.
        assert task["dev"] == [os.stat(path).st_dev for path in ("/dev", "/sys/bus", "/tmp")]
        assert task["network"] == os.readlink("/proc/self/ns/net")
    sandbox.fail(job.hosts[0], "preempting")
    output = job.wait_for_output("network", 4).wait_completed().output
    assert output.count("warned") == 2


def test_pathways_runs_its_images(sandbox, image, run):
    [launcher] = re.findall(r'^PathwaysLauncher="(apptainer .*)"$', MANUAL, re.M)
    for name in ("server", "proxy"):
        shutil.copytree(image, sandbox.work / name, symlinks=True)
        shutil.copy(CHECKOUT / "tests/cluster/harness/pathways_stand_in.py", sandbox.work / name)
        entry = sandbox.work / name / ".singularity.d/runscript"
        entry.write_text(f'#!/bin/sh\nexec {sys.executable} /pathways_stand_in.py {name} "$@"\n')
        entry.chmod(0o755)
    with leased_ports(3) as ports:
        options = [
            f"--{p}-port={n}" for p, n in zip(("proxy", "manager", "worker"), ports, strict=True)
        ]
        options += [f"--launcher={launcher}", "--server-image=server", "--proxy-image=proxy"]
        options += ["--tpu-topology=2x2x2", "--scratch=gs://example-bucket/tmp"]
        head = submit_head(sandbox, "pathways", *options, **run).wait_for_output(
            "Pathways is ready"
        )
        wait_until(
            lambda: len(list(sandbox.work.glob(f"stand-in-{head}-*.json"))) == 4, "all parts"
        )
        pids = [path.stem.split("-")[-1] for path in sandbox.work.glob(f"stand-in-{head}-*.json")]
        head.cancel()
        wait_until(
            lambda: not any(os.path.exists(f"/proc/{pid}/root") for pid in pids), "their end"
        )
