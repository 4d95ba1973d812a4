#include "select_tpuslice/timer.h"

#include <pthread.h>
#include <signal.h>

#include "lib/base/clock.h"

#define STANDBY_MS 250
/* Visits share a grid, so that many jobs cost one taking of the locks. */
#define GRID_MS 50
#define ERRAND NO_VAL /* in place of a job id */

struct visit {
	uint32_t job_id;
	int64_t due_ms;
};

/* Taken after slurmctld's locks, and never held while waiting for them. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t planned;
static struct visit *visits;
static size_t n_visits;
static bool started;
static void (*visit_job)(job_record_t *job);
static void (*_Atomic run_errand)(void);

static void wait_until_due(void)
{
	pthread_mutex_lock(&mutex);
	for (;;) {
		int64_t due_ms = INT64_MAX;

		for (size_t i = 0; i < n_visits; i++)
			due_ms = MIN(due_ms, visits[i].due_ms);
		if (due_ms <= tpu_now_ms())
			break;
		if (n_visits)
			pthread_cond_timedwait(
				&planned, &mutex,
				&(struct timespec){ due_ms / 1000, due_ms % 1000 * 1000000 });
		else
			pthread_cond_wait(&planned, &mutex);
	}
	pthread_mutex_unlock(&mutex);
}

/* 0 if none is due. */
static uint32_t take_due(int64_t now_ms)
{
	uint32_t job_id = 0;

	pthread_mutex_lock(&mutex);
	for (size_t i = 0; !job_id && i < n_visits; i++) {
		if (visits[i].due_ms <= now_ms) {
			job_id = visits[i].job_id;
			visits[i] = visits[--n_visits];
		}
	}
	pthread_mutex_unlock(&mutex);
	return job_id;
}

static void make_visits(void)
{
	slurmctld_lock_t locks = { .conf = READ_LOCK,
				   .job = WRITE_LOCK,
				   .node = WRITE_LOCK,
				   .part = READ_LOCK,
				   .fed = READ_LOCK };
	int64_t now_ms = tpu_now_ms();
	uint32_t job_id;

	lock_slurmctld(locks);
	while (tpu_slurm_in_control() && (job_id = take_due(now_ms))) {
		job_record_t *job = find_job_record(job_id);

		if (job_id == ERRAND)
			run_errand();
		else if (job)
			visit_job(job);
	}
	unlock_slurmctld(locks);
}

/* Never joined: Slurm unloads plugins under the locks that this thread may be waiting for. */
static void *run(void *unused)
{
	for (;;) {
		wait_until_due();
		if (tpu_slurm_in_control())
			make_visits();
		else
			tpu_sleep_ms(STANDBY_MS);
	}
	return unused;
}

static bool start(void)
{
	pthread_condattr_t monotonic;
	sigset_t all, before;
	pthread_t thread;
	int failure;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&planned, &monotonic);
	pthread_condattr_destroy(&monotonic);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(&thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failure)
		error("tpuslice: recovery waits, for want of a thread: %s", strerror(failure));
	else
		pthread_detach(thread);
	return !failure;
}

void tpu_timer_init(void (*visit)(job_record_t *job))
{
	visit_job = visit;
}

void tpu_timer_set(uint32_t job_id, int64_t delay_ms)
{
	int64_t due_ms = (tpu_now_ms() + delay_ms) / GRID_MS * GRID_MS + GRID_MS;
	size_t index = 0;

	pthread_mutex_lock(&mutex);
	while (index < n_visits && visits[index].job_id != job_id)
		index++;
	if (index == n_visits)
		xrecalloc(visits, ++n_visits, sizeof(*visits));
	visits[index] = (struct visit){ job_id, due_ms };
	started = started || start();
	pthread_cond_signal(&planned);
	pthread_mutex_unlock(&mutex);
}

void tpu_timer_call(void (*errand)(void))
{
	run_errand = errand;
	tpu_timer_set(ERRAND, 0);
}
