"""Stands in for a container launcher and for every image of Pathways: IMAGE [FLAG]...

It refuses a flag or a variable that its part lacks or should not have, calls the resource manager,
listens on loopback, and leaves a report in the working directory. A connection that says
"exit N" ends it with that status.
"""

import argparse
import json
import os
import socket
import sys
import time
from pathlib import Path

FLAGS = {
    "manager": ["node_type", "instance_count", "instance_type"],
    "proxy": ["resource_manager_address"],
    "worker": ["resource_manager_address"],
}
VARIABLES = {
    "manager": ["HOST_ADDRESS", "TPU_SKIP_MDS_QUERY"],
    "proxy": ["PATHWAYS_HEAD"],
    "sidecar": ["GRPC_SERVER_ADDRESS"],
    "worker": [
        *("MEGASCALE_NUM_SLICES", "MEGASCALE_SLICE_ID", "MEGASCALE_COORDINATOR_ADDRESS"),
        *("MEGASCALE_GRPC_ENABLE_XOR_TRACER", "XCLOUD_ENVIRONMENT", "TPU_SKIP_MDS_QUERY"),
        *("TPU_ACCELERATOR_TYPE", "TPU_TOPOLOGY", "TPU_HOST_BOUNDS", "TPU_WORKER_ID"),
        "PATHWAYS_HEAD",
    ],
}


def read_flags(part: str, words: list[str]) -> dict[str, str]:
    parser = argparse.ArgumentParser(part, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    if part in FLAGS:
        for name in ("server_port", "gcs_scratch_location", *FLAGS[part]):
            parser.add_argument(f"--{name}", required=True)
    if part == "proxy":
        parser.add_argument("--num_elastic_slices")
        parser.add_argument("--num_elastic_instances")
        parser.add_argument("--sidecar_name")
    elif part in FLAGS:
        parser.add_argument("--enable_gcs_olm")
    return vars(parser.parse_args(words))


def main() -> int:
    image, *words = sys.argv[1:]
    part = image
    if image == "server":
        part = "manager" if "--node_type=resource_manager" in words else "worker"
    flags = read_flags(part, words)
    variables = {name: os.environ[name] for name in VARIABLES[part]}
    if "JAX_BACKEND_TARGET" in os.environ:
        sys.exit(f"the {part} has a client's environment")

    head, node = os.environ["TPUSLICE_HEAD_ADDRESS"], os.environ["SLURMD_NODENAME"]
    if manager := flags.get("resource_manager_address"):
        host, _, manager_port = manager.partition(":")
        assert host == head
        socket.create_connection((host, int(manager_port))).close()
    # The sandbox's hosts share one machine, so each takes a loopback address of its own.
    address = f"127.0.2.{int(node[3:]) + 1}" if node.startswith("tpu") else head
    assert address.startswith("127.")
    port = int(flags.get("server_port") or variables["GRPC_SERVER_ADDRESS"].partition(":")[2])

    while part == "worker" and Path("workers-are-loading").exists():
        time.sleep(0.1)
    with socket.create_server((address, port)) as server:
        report = {"part": part, "flags": flags, "variables": variables, "address": [address, port]}
        path = Path(f"stand-in-{os.environ['TPUSLICE_HEAD_JOB']}-{os.getpid()}.new")
        path.write_text(json.dumps({**report, "job": int(os.environ["SLURM_JOB_ID"])}))
        path.replace(path.with_suffix(".json"))
        while True:
            with server.accept()[0] as connection:
                if (order := connection.recv(64).split())[:1] == [b"exit"]:
                    return int(order[1])


if __name__ == "__main__":
    sys.exit(main())
