"""A serving fleet: a replica on each sub-slice, behind one address.

tpuslice elastic --tpu-topology=2x2x1 --tpu-slices=1-8 \\
    --head-ports=8000 --slice-ports=9000-9007 \\
    --worker='exec ./server --port=$((9000 + TPUSLICE_SLICE_ID))' python fleet.py

The server is yours: JetStream, vLLM, or anything else that speaks over TCP. tpuslice replaces a
replica that exits or whose hardware fails. This head passes each connection to the next replica
that takes it.
"""

import argparse
import asyncio
import contextlib
import functools
import itertools
import json
import os
from asyncio import StreamReader, StreamWriter
from pathlib import Path

MEMBERS = Path(os.environ["TPUSLICE_MEMBERS"])
CONNECT_SECONDS = 2

turns = itertools.count()


def replicas_in_turn(first_port: int) -> list[tuple[str, int]]:
    slices = json.loads(MEMBERS.read_text())["slices"]
    running = [(s["address"], first_port + s["id"]) for s in slices if s["state"] == "running"]
    first = next(turns) % max(len(running), 1)
    return running[first:] + running[:first]


async def copy(source: StreamReader, target: StreamWriter) -> None:
    try:
        while chunk := await source.read(65536):
            target.write(chunk)
            await target.drain()
        target.write_eof()
    except OSError:
        target.close()


async def route(first_port: int, requests: StreamReader, client: StreamWriter) -> None:
    with contextlib.closing(client):
        for address in replicas_in_turn(first_port):
            try:
                connecting = asyncio.open_connection(*address)
                replies, replica = await asyncio.wait_for(connecting, CONNECT_SECONDS)
            except OSError:
                continue  # still loading its model, or just lost
            with contextlib.closing(replica):
                await asyncio.gather(copy(requests, replica), copy(replies, client))
            return


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listen", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--first-port", type=int, default=9000, help="that of replica 0")
    arguments = parser.parse_args()

    handler = functools.partial(route, arguments.first_port)
    server = await asyncio.start_server(handler, arguments.listen, arguments.port)
    print(f"serving on {arguments.listen}:{arguments.port}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
