"""Real JAX for CPU, started by a bare srun and told nothing."""

import json

import pytest

from harness.jax import DEVICES_PER_PROCESS, own_job_ids

pytestmark = pytest.mark.conda

COLLECTIVE = """
import json, os
import jax, numpy as np
from jax._src.clusters.cloud_tpu_cluster import GkeTpuCluster
from jax.sharding import NamedSharding, PartitionSpec

jax.distributed.initialize()
mesh = jax.sharding.Mesh(jax.devices(), "all")
own = np.full(jax.local_device_count(), 10 ** jax.process_index())
spread = jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec("all")), own)
total = jax.jit(jax.numpy.sum, out_shardings=NamedSharding(mesh, PartitionSpec()))(spread)
# On a line of its own: Gloo prints from other threads, in pieces.
print("\\n%s\\n" % json.dumps({
    "total": int(total),
    "slice": os.environ["MEGASCALE_SLICE_ID"],
    # The detector for TPU hosts, which asks the metadata server for whatever is not set.
    "as_on_tpu": [GkeTpuCluster.get_process_id(), GkeTpuCluster.get_process_count()],
}))
"""

COMPILATION = """
import jax

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
assert jax.jit(lambda x: x * 3 + 1)(2) == 7
print("hit" if "/jax/compilation_cache/cache_hits" in events else "miss")
"""

KEYS = """
import json, logging, re, jax, numpy as np
from jax.sharding import NamedSharding, PartitionSpec

jax.distributed.initialize()
spread = NamedSharding(jax.sharding.Mesh(jax.devices(), "all"), PartitionSpec("all"))
rows = jax.make_array_from_process_local_data(spread, np.ones(jax.local_device_count()))
events, parts = [], {}

class Parts(logging.Handler):
    def emit(self, record):
        parts.update(re.findall(r"hash of serialized (.*): (.*)", record.getMessage()))

logger = logging.getLogger("jax._src.cache_key")
logger.setLevel(logging.DEBUG)
logger.addHandler(Parts())
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
jax.jit(lambda x: (x * 3).sum())(rows).block_until_ready()
hit = "/jax/compilation_cache/cache_hits" in events
assert "computation" in parts
print("\\n%s\\n" % json.dumps({"process": jax.process_index(), "hit": hit, "parts": parts}))
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """Names that do not resolve, and whose order as text is not that of the hosts."""
    return make_sandbox(watch=False, host_format="c{cube}-h{host}-tpu", slurm_conf=[own_job_ids()])


@pytest.mark.parametrize(
    ("topology", "slices"), [("2x2x4", ["0", "0", "0", "0"]), ("2x2x2", ["0", "0", "1", "1"])]
)
def test_initialize_needs_no_arguments(sandbox, jax, topology, slices):
    options = (f"--tpu-topology={topology}", f"--tpu-slices={len(set(slices))}")
    output = sandbox.output("srun", *options, jax.python, "-c", COLLECTIVE, env=jax.env)
    results = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert [result["total"] for result in results] == [1111 * DEVICES_PER_PROCESS] * 4
    assert sorted(result["slice"] for result in results) == slices
    assert sorted(result["as_on_tpu"] for result in results) == [[rank, 4] for rank in range(4)]


def test_the_stand_in_would_record_a_request(sandbox, jax):
    ask = "from jax._src.clusters.cloud_tpu_cluster import get_metadata; get_metadata('tpu-env')"
    sandbox.run(jax.python, "-c", ask, env=jax.env)
    assert jax.metadata_requests.pop().endswith("/tpu-env")


def test_a_second_run_hits_the_compilation_cache(sandbox, jax):
    env = {**jax.env, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    command = ("srun", "--tpu-topology=2x2x1", jax.python, "-c", COMPILATION)
    with sandbox.tpuslice_settings(f"CompilationCache={sandbox.work}"):
        assert [sandbox.output(*command, env=env) for _ in range(2)] == ["miss", "hit"]


def test_after_a_restart_on_other_hosts_only_jax_s_own_key_causes_a_compilation(sandbox, jax):
    env = {**jax.env, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def attempt(hosts):
        command = ("srun", "--tpu-topology=2x2x2", f"--nodelist={hosts}", jax.python, "-c", KEYS)
        lines = sandbox.output(*command, env=env).splitlines()
        results = [json.loads(line) for line in lines if line.startswith("{")]
        return sorted(results, key=lambda result: result["process"])

    with sandbox.tpuslice_settings(f"CompilationCache={sandbox.work}/restart-%u"):
        before, after = (attempt(",".join(sandbox.hosts[n : n + 2])) for n in (0, 2))
    assert [result["parts"] for result in before] == [result["parts"] for result in after]
    assert (before[0]["hit"], after[0]["hit"]) == (False, True)
    # Only process 0 writes. Every other one hits unless JAX gives it a key of its own.
    first, second = (result["parts"] for result in after)
    differing = {name for name in first if first[name] != second[name]}
    print(before, after)
    assert differing <= {"accelerator_config"} and after[1]["hit"] == (not differing)
