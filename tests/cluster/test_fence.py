"""A job's ports are its own: real nftables, between hosts that are network namespaces."""

import contextlib
import shlex
import socket

import pytest

from harness import wait_until
from harness.elastic import members, submit_head, wait_for_slice
from harness.network import HEAD, TPU_HOSTS, Network, can_make_namespaces

OWNER, OTHER = "daemon", "bin"
PROXY, MANAGER, WORKER, SIDECAR = 29000, 29001, 29005, 50051

# Listens on every address at each port that it is given, or where a sidecar is told to.
LISTEN = r"""
import os, re, signal, socket, sys
told = os.environ.get("GRPC_SERVER_ADDRESS", "").split(":")
ports = re.findall(r"(?:^|port=| )(\d+)", " ".join(sys.argv[1:]))
places = [(told[0], int(told[1]))] if told[0] else [("", int(port)) for port in ports]
servers = [socket.create_server(place) for place in places]
os.write(1, f"listening {' '.join(ports)}\n".encode())
signal.pause()
"""
SERVE = "/usr/bin/python3 listen.py"
PATHWAYS = (
    *("pathways", "--tpu-topology=2x2x1", f"--launcher={SERVE} %i", "--scratch=gs://example"),
    *("--server-image=server", "--proxy-image=proxy", "--sidecar-image=sidecar"),
)


@pytest.fixture(scope="module")
def shared_network():
    if not can_make_namespaces():
        pytest.skip("fences are NOT TESTED: network namespaces and nftables need root")
    with contextlib.ExitStack() as stack:
        network = Network(stack, slurm_conf=["KillWait=1"])
        (network.sandbox.work / "listen.py").write_text(LISTEN)
        yield network


@pytest.fixture
def network(shared_network):
    yield shared_network
    shared_network.sandbox.cancel_all()
    for host in (HEAD, *TPU_HOSTS):
        assert "tpuslice" not in shared_network.nft(host, "list tables")


@contextlib.contextmanager
def without_nft(network, host):
    """An overlay on /usr/sbin, which only that host's slurmd sees, lacks the program."""
    top = network.sandbox.dir / "overlay"
    top.mkdir(exist_ok=True)
    network.start_slurmd(
        host,
        f"mount -t tmpfs none {top} && mknod {top}/nft c 0 0 && "
        f"mount -t overlay -o lowerdir={top}:/usr/sbin none /usr/sbin",
    )
    try:
        yield
    finally:
        network.start_slurmd(host)


def admits(network, source, target, port, user=OWNER):
    return wait_until(lambda: network.reaches(source, target, port, user), f"{target}:{port}")


def host_of(head, slice_id, **expected):
    return wait_for_slice(head, slice_id, state="running", **expected)["hosts"][0]


def test_only_the_job_reaches_its_pathways(network):
    head = submit_head(network.sandbox, *PATHWAYS, "--tpu-slices=2", user=OWNER)
    first, second = host_of(head, 0), host_of(head, 1)
    idle = min(set(TPU_HOSTS) - {first, second})

    for peer, host, port in [
        (first, HEAD, PROXY),
        (second, HEAD, MANAGER),
        (HEAD, first, WORKER),
        (first, second, WORKER),
        (second, first, WORKER),
    ]:
        admits(network, peer, host, port)
        assert not network.reaches("stranger", host, port, OTHER)
        assert not network.reaches(idle, host, port, OWNER)
        assert network.reaches(host, host, port, OWNER)
        assert not network.reaches(host, host, port, OTHER)


def test_only_its_owner_on_its_host_reaches_a_sidecar(network):
    host = host_of(submit_head(network.sandbox, *PATHWAYS, user=OWNER), 0)

    admits(network, host, "127.0.0.1", SIDECAR)
    assert not network.reaches("stranger", host, SIDECAR, OTHER)
    assert not network.reaches(HEAD, host, SIDECAR, OWNER)
    assert not network.reaches(host, "127.0.0.1", SIDECAR, OTHER)
    assert network.reaches(host, "127.0.0.1", SIDECAR, "root")


def test_fences_follow_the_slices(network):
    sandbox = network.sandbox
    options = ("--tpu-topology=2x2x1", "--tpu-slices=1-2", f"--worker=exec {SERVE} 9001")
    ports = ("--head-ports=8000", "--slice-ports=9000-9001")
    command = (*SERVE.split(), "8000", "8001")
    head = submit_head(sandbox, "elastic", *options, *ports, *command, user=OWNER)
    stays, leaves = host_of(head, 0), host_of(head, 1)
    admits(network, leaves, HEAD, 8000)
    admits(network, leaves, stays, 9001)
    assert network.reaches("stranger", HEAD, 8001), "a port that was not named is left alone"

    sandbox.drain(leaves)
    sandbox.job(members(head)["slices"][1]["job"]).cancel()
    joins = host_of(head, 1, joins=2)
    sandbox.resume(leaves)

    for host, port in [(HEAD, 8000), (stays, 9001)]:
        admits(network, joins, host, port)
        assert not network.reaches(leaves, host, port)
    admits(network, stays, joins, 9001)


@pytest.mark.parametrize("how", ["sbatch", "srun", "het"])
def test_only_its_hosts_reach_the_runtime_of_a_job(network, how):
    sandbox = network.sandbox
    shape = ("--tpu-topology=2x2x1", "--tpu-slices=2", "--nodelist=tpu[0000-0001]")
    task = ("sh", "-c", f"exec {SERVE} 8471 8478 8080 ${{JAX_COORDINATOR_ADDRESS#*:}}")
    if how == "sbatch":
        job = sandbox.sbatch(*shape, script=shlex.join(["srun", *task]), user=OWNER)
        line = job.wait_for_output("listening", 2).output
    else:
        other = (":", "--partition=cpu", "sleep", "infinity") if how == "het" else ()
        line = sandbox.start("srun", *shape, *task, *other, user=OWNER).stdout.readline()
    ports = [int(word) for word in line.splitlines()[0].split()[1:]]
    assert len(ports) == (3 if how == "het" else 4)

    for port in ports:
        for peer, host in [TPU_HOSTS[:2], TPU_HOSTS[1::-1]]:
            admits(network, peer, host, port)
            assert not network.reaches("tpu0002", host, port)


def test_torch_tpus_ports_are_fenced_too(network):
    options = ("--tpu-topology=2x2x2", "--nodelist=tpu[0000-0001]", "--tpu-framework=torch-tpu")
    script = f"srun {SERVE} 8070 8077 29500"
    network.sandbox.sbatch(*options, script=script, user=OWNER).wait_for_output("listening", 2)
    for port in (8070, 8077, 29500):
        admits(network, "tpu0001", "tpu0000", port)
        assert not network.reaches("tpu0002", "tpu0000", port)


def test_a_fence_leaves_other_rules_and_services_alone(network):
    sandbox = network.sandbox
    network.nft("tpu0000", "add table inet site { chain input { tcp dport 7 drop; }; }")
    before = network.nft("tpu0000", "list ruleset")
    with network.on("tpu0000"):
        service = socket.create_server(("", 8472))
    with service:
        script = f"{SERVE} 8471"
        job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0000", script=script, user=OWNER)
        job.wait_for_output("listening")
        assert not network.reaches("stranger", "tpu0000", 8471)
        assert network.reaches("stranger", "tpu0000", 8472)
    sandbox.cancel_all()
    assert network.nft("tpu0000", "list ruleset") == before


def test_a_head_cannot_fence_the_port_of_another(network):
    with network.on(HEAD):
        service = socket.create_server(("", 8000))
    with service:
        options = ("--tpu-topology=2x2x1", "--worker=true", "--head-ports=8000")
        head = submit_head(network.sandbox, "elastic", *options, user=OWNER)
        assert head.wait_ended().state == "FAILED"
        assert "port 8000 is in use" in head.output


@pytest.mark.parametrize("ports", ["22", "9001-9000", "2000-9000", "8000 }", "65536"])
def test_bad_ports_are_refused(network, ports):
    argv = ("tpuslice", "elastic", "--tpu-topology=2x2x1", "--worker=true")
    result = network.sandbox.run(*argv, f"--slice-ports={ports}", check=False)
    assert result.returncode != 0
    assert "name up to 1024 ports from 1024 to 65535" in result.stderr


@pytest.mark.parametrize("script", ["prolog-node", "health-check"])
def test_a_fence_that_missed_its_epilog_is_removed(network, script):
    sandbox = network.sandbox
    job = sandbox.sbatch("--partition=cpu", "-w", HEAD).wait_running()
    elsewhere = sandbox.sbatch("--tpu-topology=2x2x1").wait_running()
    for job_id in (job, elsewhere, 999999):
        network.nft(HEAD, f"add table inet tpuslice_{job_id}_0")

    with network.on(HEAD):
        sandbox.run(sandbox.dir / "scripts" / script, env={"SLURMD_NODENAME": HEAD})

    assert network.nft(HEAD, "list tables") == f"table inet tpuslice_{job}_0"


def test_without_nft_pathways_refuses_until_the_network_is_trusted(network):
    with without_nft(network, HEAD):
        head = submit_head(network.sandbox, *PATHWAYS, user=OWNER)
        assert head.wait_ended().state == "FAILED"
        assert "/usr/sbin/nft: No such file" in head.output
        assert "TrustedNetwork=yes" in head.output
        assert "listening" not in head.output

        with network.sandbox.tpuslice_settings("TrustedNetwork=yes"):
            submit_head(network.sandbox, *PATHWAYS, user=OWNER).wait_for_output("is ready")
            assert network.reaches("stranger", HEAD, PROXY)


def test_without_nft_no_worker_starts_and_another_job_is_warned(network):
    sandbox = network.sandbox
    with without_nft(network, "tpu0003"):
        options = ("--slice-options=-w tpu0003", "--max-restarts=0")
        head = submit_head(sandbox, *PATHWAYS, *options, user=OWNER)
        assert head.wait_ended().state == "FAILED"
        output = (sandbox.work / f"slurm-{head}-slice0.out").read_text()
        assert "error: the job's ports on tpu0003 have no fence" in output
        assert "listening" not in output

        result = sandbox.run("srun", "--tpu-topology=2x2x1", "-w", "tpu0003", "true")
        assert "warning: the job's ports on tpu0003 have no fence" in result.stderr


@pytest.mark.conda
def test_jax_finds_its_coordinator_behind_the_fence(network, jax):
    program = """
import jax, os, signal
from jax._src.distributed import global_state
jax.distributed.initialize()
global_state.client.wait_at_barrier("both", 60000)
print("met", global_state.num_processes, os.environ["JAX_COORDINATOR_ADDRESS"], flush=True)
signal.pause()
"""
    argv = ("srun", "--tpu-topology=2x2x2", "-w", "tpu[0000-0001]", jax.python, "-c", program)
    job = network.sandbox.sbatch(*argv[1:4], script=shlex.join(map(str, argv)), env=jax.env)
    address, port = job.wait_for_output("met 2", 2).output.split()[-1].split(":")

    assert network.reaches("tpu0001", address, int(port))
    assert not network.reaches("stranger", address, int(port))
