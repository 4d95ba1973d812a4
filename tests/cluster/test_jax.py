"""Real JAX for CPU, started by a bare srun and told nothing."""

import json

import pytest

from harness.jax import DEVICES_PER_PROCESS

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
print(json.dumps({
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


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """Names that do not resolve, and whose order as text is not that of the hosts."""
    return make_sandbox(watch=False, host_format="c{cube}-h{host}-tpu")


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
