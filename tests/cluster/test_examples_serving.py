"""The notebook and the serving fleet of docs/examples."""

import contextlib
import http.client
import json
import os
import re
import shlex
import signal
import socket
import stat
import sys

import pytest

from harness import wait_until
from harness.elastic import EXAMPLES, leased_ports, members, submit_head, wait_for_slice

# /held streams half of its reply, and the rest once the test says so.
REPLICA = """
import json, os, pathlib, signal, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"[%s, %d" % (os.environ["TPUSLICE_SLICE_ID"].encode(), os.getpid()))
        while self.path == "/held" and not pathlib.Path("go-on").exists():
            time.sleep(0.1)
        self.wfile.write(b"]")

    def log_message(self, *_):
        pass

signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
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


class Fleet:
    def __init__(self, head, port):
        self.head, self.port, self.pids = head, port, {}

    def ask(self):
        """Whether a whole reply came."""
        with contextlib.suppress(TypeError, ValueError, http.client.HTTPException):
            slice_id, pid = json.loads(request(self.port)[1])
            self.pids[slice_id] = pid
            return True
        return False

    def hold(self):
        """A client that has half-closed, and the first half of its reply."""
        client = socket.create_connection(("127.0.0.1", self.port), timeout=180)
        client.sendall(b"GET /held HTTP/1.0\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        with client:
            stream = client.makefile("rb")
        begun = b""
        while not re.search(rb"\[\d, ", begun):
            byte = stream.read(1)
            assert byte, begun
            begun += byte
        return stream, int(begun[-3:-2])

    def lost_until_replaced(self, slice_id):
        old_pid, answers = self.pids[slice_id], []
        wait_until(
            lambda: answers.extend(self.ask() for _ in range(20)) or self.pids[slice_id] != old_pid,
            f"replica {slice_id} to be replaced",
        )
        return answers.count(False)


@contextlib.contextmanager
def fleet_of_two(sandbox, *router_options):
    (sandbox.work / "go-on").unlink(missing_ok=True)
    with leased_ports(3) as (port, first_port, _):
        server = shlex.join([sys.executable, "-c", REPLICA, sandbox.node("tpu0000")["NodeAddr"]])
        worker = f"--worker=exec {server} $(({first_port} + TPUSLICE_SLICE_ID))"
        router = (EXAMPLES / "fleet.py", f"--port={port}", f"--first-port={first_port}")
        options = ("--tpu-topology=2x2x1", "--tpu-slices=1-2", "--restart=always", worker)
        ports = (f"--head-ports={port}", f"--slice-ports={first_port}-{first_port + 1}")
        head = submit_head(
            sandbox, "elastic", *options, *ports, sys.executable, *router, *router_options
        )
        fleet = Fleet(head.wait_for_output("serving on"), port)
        wait_until(lambda: fleet.ask() and len(fleet.pids) == 2, "both replicas to answer")
        yield fleet
        sandbox.cancel_all()


@pytest.mark.parametrize("mode", ["tcp", "http"])
def test_the_death_of_a_replica_costs_only_the_replies_that_it_had_begun(sandbox, mode):
    with fleet_of_two(sandbox, f"--mode={mode}") as fleet:
        clients = [fleet.hold() for _ in range(40)]
        assert {slice_id for _, slice_id in clients} == {0, 1}
        os.kill(fleet.pids[0], signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{fleet.pids[0]}"), "its death")
        assert fleet.lost_until_replaced(0) == 0
        (sandbox.work / "go-on").touch()
        for stream, slice_id in clients:
            with stream, contextlib.suppress(ConnectionResetError if slice_id == 0 else ()):
                assert stream.read().endswith(b"]") == (slice_id == 1)


def test_forty_half_closed_clients_get_whole_replies_even_as_the_fleet_stops(sandbox):
    with fleet_of_two(sandbox) as fleet:
        clients = [fleet.hold()[0] for _ in range(40)]
        # Other traffic must not end a stream that is idle.
        assert all(fleet.ask() for _ in range(200))
        sandbox.run("scancel", "--batch", "--signal=TERM", fleet.head)
        wait_until(lambda: not fleet.ask(), "the fleet to take no more requests")
        (sandbox.work / "go-on").touch()
        for stream in clients:
            with stream:
                assert stream.read().endswith(b"]")


def test_a_replica_that_exits_with_0_or_freezes_or_breaks_is_replaced(sandbox):
    with fleet_of_two(sandbox, "--probe-seconds=6", "--silent-seconds=12") as fleet:
        os.kill(fleet.pids[0], signal.SIGUSR1)
        wait_until(lambda: not os.path.exists(f"/proc/{fleet.pids[0]}"), "its exit")
        assert fleet.lost_until_replaced(0) == 0

        n_outs = fleet.head.output.count("fleet/slice1 is DOWN")
        os.kill(fleet.pids[1], signal.SIGSTOP)
        fleet.head.wait_for_output("fleet/slice1 is DOWN", n_outs + 1)
        assert fleet.lost_until_replaced(1) == 0
        assert "replica 1 does not answer" in fleet.head.output

        [host] = members(fleet.head)["slices"][1]["hosts"]
        sandbox.fail(host)
        assert fleet.lost_until_replaced(1) <= 1, "only the request that it was answering"
        assert wait_for_slice(fleet.head, 1, state="running")["hosts"] != [host]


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
