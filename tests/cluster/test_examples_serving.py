"""The notebook and the serving fleet of docs/examples."""

import contextlib
import http.client
import json
import os
import shlex
import signal
import stat
import sys

import pytest

from harness import wait_until
from harness.elastic import EXAMPLES, leased_ports, members, submit_head, wait_for_slice

REPLICA = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    wbufsize = -1  # a reply is sent whole or not at all

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([int(os.environ["TPUSLICE_SLICE_ID"]), os.getpid()]).encode())

HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""

RUN_A_CELL = """
import asyncio, json, sys
from tornado.websocket import websocket_connect

async def main(url, code):
    socket = await websocket_connect(url)
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    await socket.write_message(json.dumps({**request, "content": {"code": code, "silent": False}}))
    while (reply := json.loads(await socket.read_message()))["msg_type"] != "execute_result":
        assert reply["msg_type"] != "error", reply
    print(reply["content"]["data"]["text/plain"])

asyncio.run(main(*sys.argv[1:]))
"""


def request(port, path="/", method="GET"):
    """The status and the body, or None if nothing answers."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=180)
    with contextlib.closing(connection), contextlib.suppress(ConnectionError):
        connection.request(method, path)
        reply = connection.getresponse()
        return reply.status, reply.read()
    return None


def test_the_fleet_serves_while_a_failed_replica_is_replaced(sandbox):
    with leased_ports(3) as (port, first_port, _):
        server = shlex.join([sys.executable, "-c", REPLICA, sandbox.node("tpu0000")["NodeAddr"]])
        worker = f"--worker=exec {server} $(({first_port} + TPUSLICE_SLICE_ID))"
        router = (EXAMPLES / "fleet.py", f"--port={port}", f"--first-port={first_port}")
        options = ("--tpu-topology=2x2x1", "--tpu-slices=1-2", worker)
        ports = (f"--head-ports={port}", f"--slice-ports={first_port}-{first_port + 1}")
        head = submit_head(sandbox, "elastic", *options, *ports, sys.executable, *router)
        head.wait_for_output("serving on")
        pids = {}

        def ask():
            if answer := request(port):
                slice_id, pid = json.loads(answer[1])
                pids[slice_id] = pid
            return answer

        def is_replaced(slice_id, old_pid):
            assert ask() or ask(), "only a request that the dying replica took may be lost"
            return pids[slice_id] != old_pid

        wait_until(lambda: ask() and len(pids) == 2, "both replicas to answer")
        first, second = pids[0], pids[1]
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: is_replaced(0, first), "the crashed replica to be replaced")
        [host] = members(head)["slices"][1]["hosts"]
        sandbox.fail(host)
        wait_until(lambda: is_replaced(1, second), "the broken replica to be replaced")
        assert wait_for_slice(head, 1, state="running", joins=2)["hosts"] != [host]
        head.cancel()


@pytest.mark.conda
def test_a_notebook_s_kernel_has_the_slice_and_needs_the_token(sandbox):
    with leased_ports(1) as (port,):
        env = {"NOTEBOOK_PORT": str(port), "HOME": str(sandbox.work)}
        script = (EXAMPLES / "notebook.sbatch", "--allow-root")
        job = sandbox.job(sandbox.output("sbatch", "--parsable", *script, env=env))
        job.wait_for_output("is running at")
        link = sandbox.work / f"notebook-{job}.url"
        query = link.read_text().strip().removeprefix(f"http://127.0.0.1:{port}/")
        assert stat.S_IMODE(link.stat().st_mode) == 0o600
        assert query.removeprefix("?token=") not in job.output

        assert wait_until(lambda: request(port, "/api/kernels"), "an answer")[0] == 403
        kernel = json.loads(request(port, f"/api/kernels{query}", "POST")[1])["id"]
        url = f"ws://127.0.0.1:{port}/api/kernels/{kernel}/channels{query}"
        cell = "import os; os.environ['TPU_ACCELERATOR_TYPE'], os.environ['TPU_WORKER_ID']"
        assert sandbox.output(sys.executable, "-c", RUN_A_CELL, url, cell) == "('tpu7x-8', '0')"

        assert request(port, f"/api/shutdown{query}", "POST")[0] == 200
        job.wait_completed()
        assert not link.exists()
