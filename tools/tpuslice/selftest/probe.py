"""What the tasks of `tpuslice selftest` run. A probe returns what it found, or raises."""

import contextlib
import importlib.util
import os
import signal
import socket
import sys
import time
from pathlib import Path

HOST = os.environ["SLURMD_NODENAME"]
PROBE, DEVICES, LOCK, RELEASE_SECONDS = (word.replace("%n", HOST) for word in sys.argv[1:])
NETWORK_SECONDS = 20


class Skipped(Exception):
    pass


def expect(holds, otherwise):
    if not holds:
        raise RuntimeError(otherwise)


def need_jax(on_tpu=False):
    if not importlib.util.find_spec("jax"):
        raise Skipped("python3 has no JAX; put one that has first in PATH")
    if on_tpu and os.getenv("JAX_PLATFORMS") == "cpu":
        raise Skipped("JAX_PLATFORMS=cpu leaves libtpu out")


def collective():
    need_jax()
    import jax

    jax.distributed.initialize(initialization_timeout=90)
    devices, platform = jax.devices(), jax.default_backend()
    # JAX falls back to the CPU when libtpu fails.
    if os.getenv("JAX_PLATFORMS") != "cpu":
        expect(platform == "tpu", f"JAX runs on {platform}")
        chips = len({(getattr(each, "slice_index", 0), *each.coords) for each in devices})
        wanted = 4 * int(os.environ["SLURM_STEP_NUM_NODES"])
        expect(chips == wanted, f"JAX sees {chips} chips, not {wanted}")
    add = jax.pmap(lambda ones: jax.lax.psum(ones, "all"), axis_name="all")
    ones = jax.numpy.ones((jax.local_device_count(), 2**20))
    total = float(add(ones)[0][0])
    expect(total == len(devices), f"{len(devices)} ones add up to {total}")
    start = time.monotonic()
    add(ones).block_until_ready()
    milliseconds = 1000 * (time.monotonic() - start)
    return f"{len(devices)} {platform} devices add up 4 MiB each in {milliseconds:.1f} ms"


def kill():
    need_jax(on_tpu=True)

    def in_child(then):
        if not (child := os.fork()):
            with contextlib.suppress(Exception):
                collective()
                then()
            os._exit(1)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def die():
        expect(os.path.exists(LOCK), "no lock")
        os.kill(os.getpid(), signal.SIGKILL)

    expect(in_child(die) == -signal.SIGKILL, f"libtpu did not start and lock {LOCK}")
    deadline = time.monotonic() + int(RELEASE_SECONDS)
    while in_child(lambda: os._exit(0)):
        expect(time.monotonic() < deadline, "the chips of a killed process stay unusable")
        time.sleep(1)
    return "libtpu takes its lock, and the slice works again after a SIGKILL"


def leftovers():
    need_jax(on_tpu=True)
    lock = Path(LOCK)

    def open_to_others():
        files = (*lock.parent.iterdir(), *Path("/dev/shm").iterdir())
        return {file for file in files if file.exists() and file.stat().st_mode & 0o004}

    known = {*open_to_others(), lock, lock.with_name("tpu_logs")}
    collective()
    left = sorted(str(file) for file in open_to_others() - known)
    expect(not left, f"others can read {' '.join(left)}")
    return "libtpu leaves only its lock and its logs"


def busy_chip():
    groups = sorted(file for file in Path(DEVICES).glob("vfio/[0-9]*") if file.is_char_device())
    if not groups:
        raise Skipped(f"{DEVICES}/vfio has no device")
    with groups[0].open("rb"):
        try:
            groups[0].open("rb").close()
        except OSError:
            return "a VFIO group that is in use refuses a second open"
    raise RuntimeError(f"{groups[0]} can be opened twice")


def network():
    if os.getenv("SLURM_LAUNCH_NODE_IPADDR", "").startswith("127."):
        raise Skipped("the hosts are all this machine")
    hosts, own = os.environ["TPU_WORKER_HOSTNAMES"].split(","), int(os.environ["TPU_WORKER_ID"])
    peer = hosts[own - 1]
    coordinator = int(os.environ["JAX_COORDINATOR_ADDRESS"].rpartition(":")[2])
    for port in (8471, 8080, coordinator):
        deadline = time.monotonic() + NETWORK_SECONDS
        with socket.create_server(("", port)) as server:
            server.settimeout(2 * NETWORK_SECONDS)
            while True:
                try:
                    socket.create_connection((peer, port), NETWORK_SECONDS).close()
                    break
                except OSError as error:
                    is_early = isinstance(error, ConnectionRefusedError)
                    expect(is_early and time.monotonic() < deadline, f"{peer}:{port}: {error}")
                    time.sleep(0.1)
            server.accept()[0].close()
    return "the hosts resolve each other's names, and reach the runtime's ports"


PROBES = {
    "collective": (collective, "set your own variables in the task, under --tpu-framework=none"),
    "tasks": (collective, "use one task on each host"),
    "one-host": (collective, "ask for a slice of one host instead of srun -N1"),
    "kill": (kill, "set LibtpuLockFile or ChipReleaseTimeout, and SliceLinger=0"),
    "leftovers": (leftovers, "close that in ChainEpilog"),
    "busy-chip": (busy_chip, "set CheckHosts=no, with your own check as ChainEpilog"),
    "network": (network, "put Slurm's node names into DNS, and open that port between the hosts"),
}

probe, advice = PROBES[PROBE.rstrip("-248")]
try:
    result, detail = "pass", probe()
except Skipped as reason:
    result, detail = "skipped", str(reason)
except Exception as error:
    result, detail = "fail", f"{HOST}: {str(error)[:400] or repr(error)}; {advice}"
os.write(1, f"tpuslice-selftest {result} {' '.join(detail.split())}\n".encode())
sys.exit(result == "fail")
