"""Tokens, TLS, proxies and odd replies, against small servers on loopback.

libcurl takes any name under .localhost for this machine without asking DNS, while tpuslice counts
it as remote. So such a name shows how a remote server is treated.
"""

import contextlib
import http.server
import json
import ssl
import subprocess
import threading

import pytest

from harness import wait_until
from harness.fabric import Driver, slice_of

SLICE = slice_of("job", "4x4x4")


def multi_mig(state):
    return {"status": {"appliedAcceleratorTopologies": [{"acceleratorTopologyState": state}]}}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append(self)
        self.server.heard.append(self.headers)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, *headers = self.server.answer(self)
        text = json.dumps(body).encode()
        self.send_response(status)
        for header in [("Content-Length", len(text)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text)

    do_CONNECT = do_DELETE = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def __init__(self, answer, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.seen, self.heard = answer, [], []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.scheme = "https" if certificate else "http"

    def handle_error(self, *_):
        """A client that distrusts the certificate hangs up."""

    def url(self, host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.server_port}"

    def tokens(self):
        return [headers["Authorization"].removeprefix("Bearer ") for headers in self.heard]


class Bench:
    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        self.token_file = directory / "token"
        self.token_file.touch(0o600)
        self.token_file.write_text("sesame\n")

    def serve(self, answer=lambda _: (200, multi_mig("ACTIVE")), certificate=None):
        server = self.stack.enter_context(Server(answer, certificate))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.stack.callback(server.shutdown)
        return server

    def driver(self, endpoint, *settings, token=None, env=None):
        lines = [
            f"ComputeEndpoint={endpoint} Project=p Zone=z-a",
            token or f"TokenFile={self.token_file}",
            "Pod=p0 Generation=tpu7x",
            "Cube=c0 Pod=p0 Nodes=tpu[0000-0015]",
            *settings,
        ]
        return self.stack.enter_context(Driver(self.directory, lines, env))

    def certificate(self, name):
        """Self-signed, with its key in the same file."""
        path = self.directory / f"{name}.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
        files = ["-keyout", "-", "-out", "-"]
        path.write_bytes(subprocess.check_output([*command.split(), *names, *files]))
        return path


@pytest.fixture
def bench(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Bench(tmp_path, stack)


def test_tls_is_verified(bench):
    certificate = bench.certificate("api.localhost")
    api = bench.serve(certificate=certificate)
    trust, stranger = f"ComputeCaFile={certificate}", bench.certificate("other.localhost")
    for fabric in (
        bench.driver(api.url("api.localhost")),
        bench.driver(api.url("api.localhost"), f"ComputeCaFile={stranger}"),
        bench.driver(api.url("localhost"), trust),
    ):
        result = fabric.call("probe", SLICE)
        assert result["status"] == "unavailable"
        assert "certificate" in result["error"]
    assert api.heard == []
    assert bench.driver(api.url("api.localhost"), trust).must("probe", SLICE)["state"] == "active"


def test_a_token_never_leaves_the_machine_unencrypted(bench):
    api = bench.serve()
    assert "use https" in bench.driver(api.url("api.localhost")).call("probe", SLICE)["error"]
    assert api.heard == []


def test_a_redirect_is_not_followed(bench):
    elsewhere = bench.serve()
    api = bench.serve(lambda _: (302, {}, ("Location", elsewhere.url())))
    assert "HTTP 302" in bench.driver(api.url()).call("probe", SLICE)["error"]
    assert elsewhere.heard == []


def test_a_proxy_gets_remote_requests_but_not_those_for_loopback_or_a_token(bench):
    api, proxy = bench.serve(), bench.serve(lambda _: (403, {}))
    source = bench.serve(lambda _: (200, {"access_token": "sesame", "expires_in": 3599}))
    options = {
        "token": f"TokenUrl={source.url('tokens.localhost')}",
        "env": dict.fromkeys(["http_proxy", "https_proxy", "ALL_PROXY"], proxy.url()),
    }
    bench.driver(api.url(), **options).must("probe", SLICE)
    assert proxy.heard == []

    bench.driver(f"https://api.localhost:{api.server_port}", **options).call("probe", SLICE)
    assert {request.command for request in proxy.seen} == {"CONNECT"}


def test_a_dropped_token_request_is_made_again(bench):
    answers = iter([(503, {}), (500, {}), (200, {"access_token": "sesame"})])
    api, source = bench.serve(), bench.serve(lambda _: next(answers))
    bench.driver(api.url(), token=f"TokenUrl={source.url()}").must("probe", SLICE)
    assert api.tokens() == ["sesame"]


def test_the_fabrics_proxy_reaches_the_token_command_and_never_the_token_url(bench):
    proxy = bench.serve()
    setting = f"FabricProxy={proxy.url()}"
    command = 'TokenCommand="echo $https_proxy"'
    bench.driver(bench.serve().url(), setting, token=command).must("probe", SLICE)
    assert proxy.tokens() == [proxy.url()]

    source = bench.serve(lambda _: (200, {"access_token": "sesame"}))
    bench.driver(bench.serve().url(), setting, token=f"TokenUrl={source.url()}").must(
        "probe", SLICE
    )
    assert (len(source.seen), proxy.tokens()[1:]) == (1, ["sesame"])


def test_one_connection_and_one_token_serve_many_calls(bench):
    api = bench.serve()
    source = bench.serve(lambda _: (200, {"access_token": "sesame", "expires_in": 3599}))
    fabric = bench.driver(api.url(), token=f"TokenUrl={source.url()}")
    for _ in range(5):
        fabric.must("probe", SLICE)
    assert api.tokens() == ["sesame"] * 5
    assert len({request.client_address for request in api.seen}) == 1
    assert [headers["Metadata-Flavor"] for headers in source.heard] == ["Google"]


def test_a_token_is_renewed_as_it_expires_without_a_refusal(bench):
    api = bench.serve()
    source = bench.serve(
        lambda _: (200, {"access_token": f"t{len(source.heard)}", "expires_in": 1})
    )
    fabric = bench.driver(api.url(), token=f"TokenUrl={source.url()}")
    wait_until(lambda: fabric.must("probe", SLICE) and "t2" in api.tokens(), "a second token")


def test_a_refused_token_is_read_again_once(bench):
    def answer(request):
        accepted = request.headers["Authorization"] == "Bearer second"
        return (200, multi_mig("ACTIVE")) if accepted else (401, {})

    api = bench.serve(answer)
    fabric = bench.driver(api.url())
    assert "HTTP 401" in fabric.call("probe", SLICE)["error"]
    bench.token_file.write_text("second")
    fabric.must("probe", SLICE)
    assert api.tokens() == ["sesame", "sesame", "sesame", "second"]


@pytest.mark.parametrize("output", ["sesame\n", '{"access_token":"sesame","expires_in":60}'])
def test_a_command_prints_the_token(bench, output):
    api = bench.serve()
    bench.token_file.write_text(output)
    bench.driver(api.url(), token=f'TokenCommand="cat {bench.token_file}"').must("probe", SLICE)
    assert api.tokens() == ["sesame"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo sesame; echo sesame >&2; exit 3", "TokenCommand exited with status 3"),
        ("echo sesame; echo X-Header: 1", "neither one word nor JSON"),
        ("echo {sesame", "neither one word nor JSON"),
        ("true", "neither one word nor JSON"),
        ("yes sesame", "over the limit"),
    ],
)
def test_a_bad_token_source_is_explained_without_its_output(bench, command, words):
    api = bench.serve()
    error = bench.driver(api.url(), token=f'TokenCommand="{command}"').call("probe", SLICE)["error"]
    assert words in error
    assert "sesame" not in error
    assert api.heard == []


def test_a_server_that_quotes_the_token_is_not_quoted(bench):
    api = bench.serve(lambda asked: (400, {"error": {"message": asked.headers["Authorization"]}}))
    error = bench.driver(api.url()).call("probe", SLICE)["error"]
    assert "HTTP 400" in error
    assert "sesame" not in error


@pytest.mark.parametrize(
    ("reply", "state"),
    [(multi_mig("RESHUFFLING"), "unknown"), ({}, "unknown"), ({"status": [1]}, "unknown")],
)
def test_unknown_states_and_absent_fields_are_no_failure(bench, reply, state):
    api = bench.serve(lambda _: (200, reply))
    assert bench.driver(api.url()).must("probe", SLICE)["state"] == state


def test_a_list_that_never_ends_is_given_up(bench):
    api = bench.serve(lambda _: (200, {"nextPageToken": "a/b c"}))
    assert "repeats a page" in bench.driver(api.url()).call("deform", SLICE)["error"]


def test_a_cube_that_points_at_a_deleted_multi_mig_is_freed(bench):
    detaches = []

    def answer(request):
        if request.command == "PATCH":
            detaches.append((request.path.partition("?")[0], json.loads(request.body)))
            return 200, {"status": "DONE"}
        if request.path.endswith("getAvailableAcceleratorTopologies"):
            return 200, {} if detaches else {"multiMig": "projects/p/regions/z/multiMigs/job"}
        return 404, {}

    fabric = bench.driver(bench.serve(answer).url())
    fabric.must("deform", slice_of("another", "4x4x4"))
    assert detaches == []
    fabric.must("deform", SLICE)
    assert detaches == [("/projects/p/zones/z-a/instanceGroupManagers/c0", {"multiMig": None})]
