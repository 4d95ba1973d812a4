/* Whatever is read as a trace is in order and in range. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/memory_file.h"
#include "tools/tpuslice/simulate/trace/faults.h"
#include "tools/tpuslice/simulate/trace/jobs.h"

static void try_jobs(const char *path)
{
	struct tpu_job_trace trace = { 0 };
	struct tpu_error err;

	if (tpu_job_trace_read(&trace, path, &err) != TPU_OK) {
		require_message(&err);
		trace.n_jobs = 0;
	}
	for (size_t i = 0; i < trace.n_jobs; i++) {
		require(trace.jobs[i].size && trace.jobs[i].run_s > 0);
		require(trace.jobs[i].submit_time >= (i ? trace.jobs[i - 1].submit_time : 0));
	}
	tpu_job_trace_clear(&trace);
}

static void try_faults(const char *path)
{
	struct tpu_fault_trace trace;
	struct tpu_error err;

	if (tpu_fault_trace_read(&trace, path, &err) != TPU_OK) {
		require_message(&err);
		return;
	}
	for (uint32_t node = 0; node < trace.n_nodes; node++) {
		time_t up_since = 0;

		require(trace.first_outage[node] < trace.first_outage[node + 1]);
		for (size_t i = trace.first_outage[node]; i < trace.first_outage[node + 1]; i++) {
			require(up_since <= trace.outages[i].start);
			up_since = trace.outages[i].end;
			require(trace.outages[i].start <= up_since && up_since <= trace.span_s);
		}
	}
	tpu_fault_trace_clear(&trace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path = memory_file(data, size);

	try_jobs(path);
	try_faults(path);
	return 0;
}
