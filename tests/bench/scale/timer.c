/*
 * A select plugin that passes everything on to the one named in $TIMED_PLUGIN, and keeps counters
 * in the file $TIMED_COUNTERS. Its name contains "cons_tres" so that stock Slurm takes its usual
 * paths.
 */
#include "select_tpuslice/slurm/cons_tres.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

const char plugin_name[] = "Timing wrapper";
const char plugin_type[] = "select/timed_cons_tres";
const uint32_t plugin_id = TPU_SELECT_PLUGIN_ID(2);
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

/* As stub_cluster.py reads them. */
static struct counters {
	int64_t start_up_heap_bytes;
	int64_t backfill_calls;
	int64_t backfill_select_ns;
	int64_t heap_bytes; /* measured by the next job test after the reader has zeroed it */
	int64_t leak_bytes; /* lost at each start of a job, if the reader sets it */
} * counters;

static int64_t thread_cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return (int64_t)(heap.uordblks + heap.hblkhd);
}

int init(void)
{
	const char *plugin = getenv("TIMED_PLUGIN");

	return tpu_cons_tres_load(plugin ? plugin : "select/cons_tres");
}

int select_p_node_init(void)
{
	const char *path = getenv("TIMED_COUNTERS");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	int64_t heap_before = heap_bytes();
	int result = tpu_cons_tres_node_init();

	if (fd < 0)
		return SLURM_ERROR;
	counters = mmap(NULL, sizeof(*counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (counters == MAP_FAILED)
		return SLURM_ERROR;
	counters->heap_bytes = heap_bytes();
	counters->start_up_heap_bytes = counters->heap_bytes - heap_before;
	return result;
}

int tpu_select_job_test(const struct tpu_job_test *test)
{
	int64_t started_ns = thread_cpu_ns();
	int result = test->ask_cons_tres(test);
	int64_t spent_ns = thread_cpu_ns() - started_ns;

	if (!counters->heap_bytes)
		counters->heap_bytes = heap_bytes();
	if (test->job->bit_flags & BACKFILL_TEST) {
		counters->backfill_calls++;
		counters->backfill_select_ns += spent_ns;
	}
	return result;
}

int select_p_reconfigure(void)
{
	return tpu_cons_tres_reconfigure();
}

int select_p_job_begin(job_record_t *job)
{
	if (counters->leak_bytes)
		(void)xmalloc(counters->leak_bytes);
	return tpu_cons_tres_job_begin(job);
}

int select_p_job_ready(job_record_t *job)
{
	return tpu_cons_tres_job_ready(job);
}

int select_p_select_nodeinfo_set(job_record_t *job)
{
	return tpu_cons_tres_nodeinfo_set(job);
}

int select_p_job_fini(job_record_t *job)
{
	return tpu_cons_tres_job_fini(job);
}

int select_p_select_nodeinfo_set_all(void)
{
	return tpu_cons_tres_nodeinfo_set_all();
}

void tpu_select_saving(void)
{
}
