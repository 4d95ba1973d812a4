"""A fabric that lies, lags or is out harms no sound job, and hides no fault."""

import contextlib
import http.client
import http.server
import threading
import time

import pytest

from harness import wait_until
from harness.attempts import attempts, event_log, out_of_service, script, story, wait_for_tasks
from harness.watching import heartbeat, node_records, reasons, wait_for_reasons

DAY_SECONDS = 86400
DEGRADED = '{"tpuslice":{"v":1,"degraded":true}}'
TOPOLOGIES = "getAvailableAcceleratorTopologies"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """With this MaxRecoveries, a job that is charged two is held."""
    settings = ["Probation=0", "SurveyInterval=1", "MaxRecoveries=1", "FabricRequestRate=50"]
    return make_sandbox(cubes=3, tpuslice_conf=settings)


def count_faults(sandbox):
    return sum(event["kind"] == "fault" for event in sandbox.emulator.events()["events"])


def await_surveys(sandbox):
    """Until the watcher has read the fabric a good many times more."""
    before = sandbox.emulator.events()["requests"]
    wait_until(lambda: sandbox.emulator.events()["requests"] > before + 20, "more surveys")


@contextlib.contextmanager
def refused_token(sandbox):
    emulator = sandbox.emulator
    emulator.add_fault(status=401, count=-1, message="Invalid credentials")
    try:
        yield
    finally:
        emulator.clear_faults()


def test_empty_partial_and_missing_replies_harm_nothing(sandbox):
    jobs = [
        sandbox.sbatch(*options.split(), script="echo up; sleep infinity").wait_for_output("up")
        for options in (
            "--tpu-topology=4x4x8",
            "--tpu-topology=2x2x2 --no-requeue",
            "--tpu-topology=2x2x4",
        )
    ]
    for seconds, lie in [
        (0, {"kind": "empty", "path": TOPOLOGIES}),
        (6, {"kind": "empty", "path": TOPOLOGIES}),
        (2, {"kind": "partial"}),
        (2, {"kind": "empty", "path": "multiMigs"}),
        (2, {"status": 404, "path": "/regions/"}),
    ]:
        before, until = count_faults(sandbox), time.monotonic() + seconds
        sandbox.emulator.add_fault(method="GET", count=-1 if seconds else 1, **lie)
        wait_until(
            lambda b=before, u=until: count_faults(sandbox) > b and time.monotonic() > u, "lies"
        )
        sandbox.emulator.clear_faults()
        await_surveys(sandbox)
    assert [(job.state, job["Restarts"]) for job in jobs] == [("RUNNING", "0")] * 3
    assert "drained" not in event_log(sandbox)


def test_a_stopped_vm_is_no_witness_against_the_others_of_its_cube(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["SurveyInterval=1", "FabricRequestRate=200"])
    job = sandbox.sbatch("--tpu-topology=2x4x4", script="echo up; sleep infinity")
    job.wait_for_output("up")
    sandbox.fail("tpu0015", "stopped")
    wait_until(lambda: out_of_service(sandbox), "the drain")
    sandbox.emulator.add_fault(method="GET", count=-1, status=404, path="/instances/")
    sandbox.emulator.add_fault(method="GET", count=-1, kind="partial", path=TOPOLOGIES)
    wait_until(lambda: count_faults(sandbox) > 30, "several surveys")
    sandbox.emulator.clear_faults()
    await_surveys(sandbox)
    assert "drained" not in event_log(sandbox)
    assert story(job) == [("2x4x4", "")]


def test_a_refused_token_pauses_the_queue_and_costs_no_job_anything(sandbox):
    def submit(*options):
        return sandbox.sbatch("--tpu-topology=2x2x4", *options, script="true")

    with refused_token(sandbox):
        sandbox.stop_daemon("watch")
        caught = [submit("--no-requeue"), submit()]
        srun = sandbox.start("srun", "--tpu-topology=2x2x1", "true")
        for job in caught:
            wait_until(lambda j=job: "HTTP 401" in j["SystemComment"], "the prolog's word")
        sandbox.start_daemon("watch")
        wait_until(lambda: len(node_records(sandbox)) == len(sandbox.hosts), "the pause")
        queued = [submit() for _ in range(11)]
        wait_until(lambda: "HTTP 401" in queued[-1]["SystemComment"], "the reason")
        assert {job.state for job in queued} == {"PENDING"}
        assert "the fabric is unavailable" in sandbox.output("tpuslice", "why", queued[0])

    assert srun.wait() == 0
    for job in (*caught, *queued):
        assert story(job.wait_completed()) == [("2x2x4", "completed")]
    wait_until(lambda: not node_records(sandbox), "the marks to go")


def test_a_long_outage_sends_a_job_back_to_the_queue_uncounted(own_sandbox):
    sandbox = own_sandbox(watch=False, tpuslice_conf=["FormTimeout=8", "MaxRecoveries=0"])
    sandbox.emulator.add_fault(status=403, body='"ACTIVATE"', count=-1)
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="true")
    wait_until(lambda: job["Restarts"] != "0", "the requeue")
    sandbox.emulator.clear_faults()
    causes = [cause for _, cause in story(job.wait_completed())]
    assert (set(causes[:-1]), out_of_service(sandbox)) == ({"outage"}, set())


def test_an_attach_that_fails_once_costs_nothing(sandbox):
    sandbox.emulator.add_fault(kind="operation-error", reason="INTERNAL_ERROR", method="PATCH")
    job = sandbox.sbatch("--tpu-topology=4x4x8", script="true")
    assert story(job.wait_completed()) == [("4x4x8", "completed")]
    assert out_of_service(sandbox) == set()


def test_an_outage_that_begins_between_two_attaches_blames_no_cube(own_sandbox):
    sandbox = own_sandbox(cubes=2, watch=False)
    sandbox.emulator.add_fault(status=503, method="PATCH", path="/c1", count=-1)
    job = sandbox.sbatch("--tpu-topology=4x4x8", script="true")
    wait_until(lambda: count_faults(sandbox) > 5, "a second round of tries")
    sandbox.emulator.add_fault(status=503, count=-1)
    past_all_doubt = time.monotonic() + 22
    wait_until(lambda: time.monotonic() > past_all_doubt, "the outage's end")
    sandbox.emulator.clear_faults()
    assert story(job.wait_completed()) == [("4x4x8", "completed")]
    assert "drained" not in event_log(sandbox)


def test_a_cube_that_never_attaches_while_others_do_is_no_outage(own_sandbox):
    sandbox = own_sandbox(cubes=2, watch=False, tpuslice_conf=["FormTimeout=10"])
    failure = {"kind": "operation-error", "reason": "INTERNAL_ERROR"}
    sandbox.emulator.add_fault(**failure, method="PATCH", path="/c0", count=-1)
    job = sandbox.sbatch("--tpu-topology=4x4x4", "--nodelist=tpu0000", "--no-requeue")

    def ends_beside_other_jobs():
        sandbox.run("srun", "--tpu-topology=2x2x1", "--nodelist=tpu0016", "true")
        return job.state == "NODE_FAIL"

    wait_until(ends_beside_other_jobs, "the job's end")
    assert "forms other slices" in attempts(job)[0]["detail"]
    assert out_of_service(sandbox) == set(sandbox.hosts[:16])


def test_a_job_with_no_time_limit_starts_under_a_standing_notice(sandbox):
    def await_records(count):
        wait_until(lambda: len(node_records(sandbox)) == count, f"{count} node records")

    sandbox.emulator.configure(notice_seconds=90 * DAY_SECONDS)
    await_records(len(sandbox.hosts))
    sandbox.sbatch("--tpu-topology=4x4x8", "--time=UNLIMITED", script="true").wait_completed()
    assert "maintenance" not in sandbox.output("tpuslice", "status")

    sandbox.emulator.set_host("tpu0001", "maintenance", seconds=600)
    wait_until(lambda: reasons(sandbox).keys() == {"tpu0001"}, "the nearer notice")
    sandbox.repair("tpu0001")
    sandbox.emulator.configure(notice_seconds=0)
    await_records(0)


def test_a_notice_is_seen_after_an_earlier_fault_in_its_cube(sandbox):
    sandbox.fail("tpu0008")
    wait_for_reasons(sandbox, {"tpu0008": "tpuslice: chip error"})
    sandbox.repair("tpu0008")
    wait_for_reasons(sandbox, {})
    sandbox.emulator.set_host("tpu0000", "maintenance", seconds=600)
    wait_until(lambda: "maintenance" in reasons(sandbox).get("tpu0000", ""), "the notice")
    sandbox.repair("tpu0000")
    wait_until(lambda: not node_records(sandbox), "its end")


def test_a_cube_with_a_bad_link_serves_the_shapes_that_still_work(sandbox):
    large = sandbox.sbatch("--tpu-topology=4x4x8", script=script(then="sleep infinity"))
    victim = wait_for_tasks(large)[0]
    sandbox.fail(victim, "cube-link")
    assert victim not in large.wait_for_output("attempt 1").hosts

    half = sandbox.sbatch("--tpu-topology=2x4x4", f"--nodelist={victim}", script="true")
    whole = sandbox.sbatch("--tpu-topology=4x4x4", script="true")
    half.wait_completed()
    assert "a fault between its hosts" in sandbox.output("tpuslice", "why", whole)
    assert (whole.state, out_of_service(sandbox)) == ("PENDING", set())
    sandbox.repair(victim)
    assert story(whole.wait_completed()) == [("4x4x4", "completed")]


def test_the_brake_holds_back_a_mass_of_faults_and_raises_an_alert(sandbox):
    def is_braking():
        return "MaxAutoDrain" in heartbeat(sandbox).get("troubles", {}).get("brake", "")

    sandbox.stop_daemon("watch")
    job = sandbox.sbatch("--tpu-topology=4x4x8", script=script())
    hosts = wait_for_tasks(job)
    for host in hosts[::2] + hosts[1:3:2]:
        sandbox.emulator.set_host(host, "chip")
    sandbox.start_daemon("watch")
    wait_until(is_braking, "the brake")
    await_surveys(sandbox)
    assert (job.state, job["Restarts"], out_of_service(sandbox)) == ("RUNNING", "0", set())
    assert 'tpuslice_watcher_trouble{subject="brake"} 1' in sandbox.output("tpuslice", "metrics")
    wait_until(lambda: "paused_until" in node_records(sandbox).get(hosts[2], {}), "the mark")

    for host in hosts[1:]:
        sandbox.emulator.set_host(host, "healthy")
    assert story(job.wait_completed()) == [("4x4x8", "hardware"), ("4x4x8", "completed")]
    wait_until(lambda: reasons(sandbox).keys() == {hosts[0]}, "only that host to be out")
    wait_until(lambda: not is_braking(), "the brake's release")


def test_the_brake_spares_most_jobs_when_every_slice_is_said_to_have_failed(own_sandbox):
    sandbox = own_sandbox(cubes=3, tpuslice_conf=["FabricRequestRate=50"])
    jobs = [
        sandbox.sbatch("--tpu-topology=4x4x4", "--no-requeue", script="echo up; sleep infinity")
        for _ in range(3)
    ]
    for job in jobs:
        job.wait_for_output("up")
    for host in sandbox.hosts[::16]:
        sandbox.emulator.set_host(host, "cube-link")
    wait_until(lambda: "brake" in heartbeat(sandbox).get("troubles", {}), "the brake")
    wait_until(lambda: any(job.state != "RUNNING" for job in jobs), "one job to be ended")
    await_surveys(sandbox)
    assert [job.state for job in jobs].count("RUNNING") == 2


def test_a_replaced_vm_is_noticed_before_a_job_lands(own_sandbox):
    sandbox = own_sandbox(cubes=2, tpuslice_conf=["SurveyInterval=1"])
    sandbox.emulator.request("POST", "/emulator/hosts/tpu0018", {"instance": "c1-x7q2"})
    wait_for_reasons(sandbox, {"tpu0018": "tpuslice: replaced VM (run tpuslice discover)"})
    wait_until(lambda: "drained tpu0018: tpuslice: replaced VM" in event_log(sandbox), "the event")
    assert 'cause="replaced VM"} 1' in sandbox.output("tpuslice", "metrics")


class Proxy(http.server.BaseHTTPRequestHandler):
    """Takes every request to the emulator, whatever port it names."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path[self.path.index("/compute/") :]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as on:
            on.request(self.command, path, body, {"Authorization": self.headers["Authorization"]})
            reply = on.getresponse()
            text = reply.read()
        self.send_response(reply.status)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def test_jobs_form_and_deform_through_a_proxy_alone(own_sandbox):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        settings = [
            "ComputeEndpoint=http://127.0.0.1:1/compute/beta",
            f"FabricProxy=http://127.0.0.1:{proxy.server_port}",
        ]
        sandbox = own_sandbox(watch=False, tpuslice_conf=settings)
        proxy.target = sandbox.emulator.port
        for shape in ("2x2x2", "4x4x4"):
            job = sandbox.sbatch(f"--tpu-topology={shape}", script="true").wait_completed()
            assert len(attempts(job)) == 1
        wait_until(lambda: not sandbox.slices(), "the deform")
        proxy.shutdown()


def test_a_host_that_changes_during_a_survey_is_drained_before_its_job_restarts(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["SurveyInterval=1", "FallbackAfter=0"])
    sandbox.drain("tpu[0002-0015]")
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--tpu-fallback=auto", script=script())
    wait_for_tasks(job)
    sandbox.stop_daemon("watch")
    sandbox.emulator.set_host("tpu0001", "chip")
    sandbox.emulator.configure(latency_ms=700)
    before = sandbox.emulator.events()["requests"]
    sandbox.start_daemon("watch")
    wait_until(lambda: sandbox.emulator.events()["requests"] > before, "a survey to begin")
    sandbox.run("scontrol", "update", "NodeName=tpu0001", f"Extra={DEGRADED}")
    wait_until(lambda: "tpu0001" in out_of_service(sandbox), "the drain")
    sandbox.emulator.configure(latency_ms=0)
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x1", "completed")]
