"""tpuslice pathways, with stand-ins for the images."""

import json
import socket
import sys

import pytest

from harness import CHECKOUT, wait_until
from harness.elastic import leased_ports, members, submit_head, wait_for_slice

STAND_IN = CHECKOUT / "tests/cluster/harness/pathways_stand_in.py"
SCRATCH = "gs://example-bucket/scratch"
PARTS = ("proxy", "manager", "worker", "sidecar")


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    settings = [
        f"PathwaysLauncher='{sys.executable} -I {STAND_IN} %i'",
        "PathwaysServerImage=server",
        "PathwaysProxyImage=proxy",
    ]
    return make_sandbox(pods=2, generation="v5p,v6e", watch=False, tpuslice_conf=settings)


@pytest.fixture
def ports():
    with leased_ports(len(PARTS)) as leased:
        yield dict(zip(PARTS, leased, strict=True))


def pathways(sandbox, ports, *argv, **run):
    options = [f"--{part}-port={port}" for part, port in ports.items()]
    return submit_head(sandbox, "pathways", f"--scratch={SCRATCH}", *options, *argv, **run)


def reports(head, part, count):
    def found():
        paths = head.sandbox.work.glob(f"stand-in-{head}-*.json")
        every = [json.loads(path.read_text()) for path in paths]
        wanted = [report for report in every if report["part"] == part]
        return wanted if len(wanted) >= count else None

    return wait_until(found, f"{count} of the {part}")


def end(report, status):
    with socket.create_connection(tuple(report["address"])) as connection:
        connection.sendall(f"exit {status}".encode())


def test_every_part_of_a_3d_service_gets_its_flags_and_variables(sandbox, ports):
    options = ("--tpu-topology=2x2x2", "--tpu-slices=1-2", "--sidecar-image=sidecar")
    head = pathways(sandbox, ports, *options, "--worker-flags=--enable_gcs_olm=false")
    address = members(head, "--wait-for=2")["head"]["address"]

    def flags(part, **more):
        return {"server_port": str(ports[part]), "gcs_scratch_location": SCRATCH, **more}

    [manager], [proxy] = reports(head, "manager", 1), reports(head, "proxy", 1)
    instances = {"instance_count": "2", "instance_type": "tpuv5:2x2x2"}
    assert manager["flags"] == flags("manager", node_type="resource_manager", **instances)
    assert manager["variables"] == {"HOST_ADDRESS": address, "TPU_SKIP_MDS_QUERY": "true"}
    managed = {"resource_manager_address": f"{address}:{ports['manager']}"}
    elastic = {"num_elastic_instances": "2", "sidecar_name": "external"}
    assert proxy["flags"] == flags("proxy", **elastic, **managed)
    assert proxy["variables"] == {"PATHWAYS_HEAD": address}
    positions = []
    for worker in reports(head, "worker", 4):
        assert worker["flags"] == flags("worker", enable_gcs_olm="false", **managed)
        variables = worker["variables"]
        positions.append(variables.pop("MEGASCALE_SLICE_ID") + variables.pop("TPU_WORKER_ID"))
        assert variables == {
            "MEGASCALE_NUM_SLICES": "2",
            "PATHWAYS_HEAD": address,
            "MEGASCALE_COORDINATOR_ADDRESS": address,
            "MEGASCALE_GRPC_ENABLE_XOR_TRACER": "false",
            "XCLOUD_ENVIRONMENT": "GCP",
            "TPU_SKIP_MDS_QUERY": "true",
            "TPU_ACCELERATOR_TYPE": "v5p-16",
            "TPU_TOPOLOGY": "2x2x2",
            "TPU_HOST_BOUNDS": "1,1,2",
        }
    assert sorted(positions) == ["00", "01", "10", "11"]
    for sidecar in reports(head, "sidecar", 4):
        assert sidecar["variables"] == {"GRPC_SERVER_ADDRESS": f"127.0.0.1:{ports['sidecar']}"}

    head.wait_for_output("Pathways is ready")
    show = f". ./pathways-{head}.env; printenv JAX_PLATFORMS JAX_BACKEND_TARGET XCLOUD_ENVIRONMENT"
    target = f"grpc://{address}:{ports['proxy']}"
    assert sandbox.output("sh", "-c", show).split() == ["proxy", target, "GCP"]

    end(proxy, 9)
    assert "the proxy ended with status 9" in head.wait_for("FAILED").output
    wait_until(lambda: not sandbox.queue(), "the slices to end")
    assert not (sandbox.work / f"pathways-{head}.env").exists()


def test_a_2d_service_keeps_its_client_while_workers_come_and_go(sandbox, ports):
    client = """
        echo "client of $JAX_PLATFORMS at $JAX_BACKEND_TARGET"
        until [ -e enough ]; do sleep 0.1; done
    """
    options = ("--tpu-topology=2x2", "--tpu-slices=1-2", "--sidecar-image=sidecar")
    renamed = "--flag-names=num_elastic_instances=num_elastic_slices"
    head = pathways(sandbox, ports, *options, renamed, "sh", "-c", client)
    seen = members(head, "--wait-for=2")
    head.wait_for_output(f"client of proxy at grpc://{seen['head']['address']}:{ports['proxy']}")
    assert reports(head, "manager", 1)[0]["flags"]["instance_type"] == "tpuv6e:2x2"
    assert reports(head, "proxy", 1)[0]["flags"]["num_elastic_slices"] == "2"

    def on_slice(part, slice_id):
        job = seen["slices"][slice_id]["job"]
        return next(report for report in reports(head, part, 2) if report["job"] == job)

    end(on_slice("worker", 0), 0)
    end(on_slice("worker", 1), 1)
    reports(head, "worker", 4)
    assert members(head)["epoch"] == seen["epoch"]

    for sidecar in [on_slice("sidecar", each) for each in (0, 1)]:
        end(sidecar, 0)
    jobs = [wait_for_slice(head, each, state="running", joins=2)["job"] for each in (0, 1)]
    new = {r["job"]: r["variables"]["MEGASCALE_SLICE_ID"] for r in reports(head, "worker", 6)}
    assert [new[job] for job in jobs] == ["0", "1"]
    (sandbox.work / "enough").touch()
    assert head.wait_completed().output.count("client of") == 1


def test_it_is_ready_only_once_the_workers_listen_and_outlives_scancel(sandbox, ports):
    insecure = "IFRT_PROXY_USE_INSECURE_GRPC_CREDENTIALS"
    client = "trap 'echo saving' TERM; echo began; until [ -e saved ]; do sleep 0.1; done"
    (sandbox.work / "workers-are-loading").touch()
    head = pathways(
        sandbox, ports, "--tpu-topology=2x2x2", "sh", "-c", client, env={insecure: "true"}
    )
    members(head, "--wait-for=1")
    # Its answer also shows that the head has made further rounds.
    refused = sandbox.run("tpuslice", "elastic", "resize", head, "1-2", check=False)
    assert "was started for at most 1 slices" in refused.stderr
    wait_until(lambda: "tpuslice-ready" in sandbox.output("squeue", "-s", "-o%j"), "the step")
    assert "is ready" not in head.output and members(head)["state"] == "starting"
    (sandbox.work / "workers-are-loading").unlink()
    head.wait_for_output("Pathways is ready").wait_for_output("began")
    assert sandbox.output("sh", "-c", f". ./pathways-{head}.env; printenv {insecure}") == "true"

    services = [reports(head, part, 1)[0] for part in ("manager", "proxy")]
    head.cancel()
    head.wait_for_output("saving")
    for service in services:
        socket.create_connection(tuple(service["address"])).close()
    (sandbox.work / "saved").touch()
    wait_until(lambda: not sandbox.queue(), "all to end")
    for service in services:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(tuple(service["address"]))
    assert not (sandbox.work / f"pathways-{head}.env").exists()


def test_a_port_in_use_or_a_refused_flag_ends_the_head_before_any_slice(sandbox, ports):
    with socket.create_server((sandbox.node("cpu0")["NodeAddr"], ports["manager"])):
        head = pathways(sandbox, ports, "--tpu-topology=2x2").wait_for("FAILED")
    assert f"port {ports['manager']} of" in head.output and "submitted" not in head.output
    head = pathways(sandbox, ports, "--tpu-topology=2x2", "--manager-flags=--nonsense")
    assert "the resource manager ended with status 2" in head.wait_for("FAILED").output


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "needs --scratch, or PathwaysScratch"),
        ([f"--scratch={SCRATCH}", "--launcher=docker run"], "must have %i"),
        ([f"--scratch={SCRATCH}", "--flag-names=prot=port"], '"prot=port" renames no flag'),
        ([f"--scratch={SCRATCH}", "--proxy-port=70000"], "70000 is no port"),
        ([f"--scratch={SCRATCH}", "--proxy-port=29001"], "the same port"),
        (["--tpu-framework=jax"], "drop --tpu-framework"),
    ],
)
def test_a_mistake_gets_one_line_and_no_job(sandbox, argv, message):
    result = sandbox.run("tpuslice", "pathways", "--tpu-topology=2x2", *argv, check=False)
    assert result.returncode and message in result.stderr and result.stderr.count("\n") == 1
    assert not sandbox.queue()
