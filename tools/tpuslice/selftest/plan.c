/* Which jobs the self-test runs where. Those that share no host run side by side. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/selftest/selftest.h"

#define MAX_TRIALS 8
#define LAST_START_MS (9 * 60000L)
#define POLL_MS 50

struct plan {
	struct tpu_selftest *test;
	struct tpu_trial *trials;
	size_t count;
};

/* Its hosts are n_hosts in a row from that place, through the given cubes. */
static void add_trial(struct plan *plan, const uint32_t *cubes, uint32_t place, uint32_t n_hosts,
		      uint32_t n_slices, const char *probes)
{
	struct tpu_trial *trial = &plan->trials[plan->count++];

	tpu_shape_of_chips(plan->test->pod->generation, n_hosts / n_slices * TPU_HOST_CHIPS,
			   &trial->shape);
	tpu_copy(trial->name, sizeof(trial->name),
		 n_slices > 1 ? "slices" : tpu_shape_name(trial->shape).text);
	trial->probes = probes;
	trial->n_slices = n_slices;
	for (uint32_t i = place; i < place + n_hosts; i++)
		trial->hosts[trial->n_hosts++] =
			cubes[i / TPU_CUBE_HOSTS] * TPU_CUBE_HOSTS + i % TPU_CUBE_HOSTS;
}

static bool add_joined(struct plan *plan, const uint32_t *cubes, uint32_t n_cubes)
{
	struct tpu_trial *trial = &plan->trials[plan->count];

	add_trial(plan, cubes, 0, n_cubes * TPU_CUBE_HOSTS, 1, "collective");
	if (trial->shape.n_axes && n_cubes <= plan->test->pod->max_cubes &&
	    tpu_inventory_check_slice(&plan->test->site.config->inventory, trial->shape,
				      trial->hosts, trial->n_hosts, NULL) == TPU_OK)
		return true;
	memset(trial, 0, sizeof(*trial));
	plan->count--;
	return false;
}

static void make_plan(struct plan *plan)
{
	const uint32_t *cubes = plan->test->cubes;
	uint32_t n_cubes = plan->test->n_cubes;
	size_t n_within_cubes;

	/* The probes are spread over the jobs, since each start of the runtime takes a while. */
	add_trial(plan, cubes, 14, 1, 1, "busy-chip collective kill");
	add_trial(plan, cubes, 12, 2, 1,
		  plan->test->pod->generation->chiplets > 1 ? "collective tasks-2 tasks-4 tasks-8"
							    : "collective tasks-2 tasks-4");
	add_trial(plan, cubes, 8, 4, 1, "leftovers collective one-host");
	add_trial(plan, cubes, 0, 8, 1, "network collective");
	add_trial(plan, &cubes[MIN(1, n_cubes - 1)], 0, TPU_CUBE_HOSTS, 1, "collective");
	add_trial(plan, &cubes[MIN(2, n_cubes - 1)], 0, 4, 2, "collective");
	n_within_cubes = plan->count;
	/* The pair that is furthest apart, and then as many as make a slice. */
	if (n_cubes > 1 && !add_joined(plan, (uint32_t[]){ cubes[0], cubes[n_cubes - 1] }, 2))
		add_joined(plan, cubes, 2);
	while (n_cubes > 2 && !add_joined(plan, cubes, n_cubes))
		n_cubes--;
	if (plan->count == n_within_cubes)
		tpu_sheet_add(&plan->test->sheet, "joined-cubes", TPU_SKIPPED,
			      "name two or more cubes that make a slice");
}

static bool overlap(const struct tpu_trial *a, const struct tpu_trial *b)
{
	for (uint32_t i = 0; i < a->n_hosts; i++)
		for (uint32_t j = 0; j < b->n_hosts; j++)
			if (a->hosts[i] == b->hosts[j])
				return true;
	return false;
}

static void start_when_free(struct plan *plan, struct tpu_trial *trial, bool is_late)
{
	const char *obstacle = is_late ? "the jobs before it took too long" : NULL;
	char name[64];
	pid_t pid = -1;

	for (const struct tpu_trial *earlier = plan->trials; earlier < trial; earlier++) {
		if (!earlier->done && overlap(earlier, trial))
			return;
		if (earlier->left_formed && overlap(earlier, trial))
			obstacle = "an earlier slice is still on its hosts";
	}
	if (tpu_selftest_stopping)
		obstacle = "interrupted";
	if (!obstacle && (pid = fork()) == 0) {
		/* Should the first process be killed, this one still cleans up. */
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		setsid();
		tpu_trial_run(trial, plan->test);
		_exit(EXIT_SUCCESS);
	}
	trial->pid = pid;
	trial->done = pid < 0;
	snprintf(name, sizeof(name), "form-%s", trial->name);
	if (trial->done)
		tpu_sheet_add(&trial->sheet, name, obstacle ? TPU_SKIPPED : TPU_FAIL, "%s",
			      obstacle ? obstacle : strerror(errno));
}

static void look_after(struct tpu_trial *trial, bool must_stop)
{
	int status = 0;

	if (must_stop)
		kill(trial->pid, SIGTERM);
	trial->done = waitpid(trial->pid, &status, WNOHANG) != 0;
	/* This also ends the step that its process may be waiting for. */
	if ((must_stop || status) && trial->job_id)
		tpu_job_cancel(trial->job_id, NULL);
	if (status)
		tpu_sheet_add(&trial->sheet, trial->name, TPU_FAIL, "its process was killed");
}

static void sum_up(const struct plan *plan)
{
	const struct tpu_config *config = plan->test->site.config;
	int64_t form_ms = 0, deform_ms = 0;
	bool any_ran = false, is_tight;

	for (const struct tpu_trial *trial = plan->trials; trial < plan->trials + plan->count;
	     trial++) {
		form_ms = MAX(form_ms, trial->form_ms);
		deform_ms = MAX(deform_ms, trial->deform_ms);
		any_ran |= trial->ran;
	}
	is_tight = form_ms > 500LL * config->form_timeout_s ||
		   deform_ms > 500LL * config->deform_timeout_s;
	tpu_selftest_check_hosts(plan->test, any_ran);
	tpu_sheet_add(&plan->test->sheet, "time-outs",
		      is_tight  ? TPU_FAIL
		      : any_ran ? TPU_PASS
				: TPU_SKIPPED,
		      "forming took up to %.1f s of %u, and deforming %.1f s of %u%s",
		      (double)form_ms / 1000, config->form_timeout_s, (double)deform_ms / 1000,
		      config->deform_timeout_s,
		      is_tight ? "; raise FormTimeout or DeformTimeout to twice that" : "");
}

void tpu_selftest_run_jobs(struct tpu_selftest *test)
{
	size_t size = MAX_TRIALS * sizeof(struct tpu_trial);
	struct plan plan = { .test = test };
	int64_t last_start_ms = tpu_now_ms() + LAST_START_MS;
	bool stopped = false;

	plan.trials = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (plan.trials == MAP_FAILED)
		tpu_out_of_memory();
	make_plan(&plan);
	for (size_t n_shown = 0; n_shown < plan.count; tpu_sleep_ms(POLL_MS)) {
		bool must_stop = tpu_selftest_stopping && !stopped;

		if (must_stop)
			fprintf(stderr, "Interrupted: waiting for the slices to be deformed\n");
		stopped |= must_stop;
		for (struct tpu_trial *trial = plan.trials; trial < plan.trials + plan.count;
		     trial++)
			if (!trial->pid)
				start_when_free(&plan, trial, tpu_now_ms() > last_start_ms);
			else if (!trial->done)
				look_after(trial, must_stop);
		while (n_shown < plan.count && plan.trials[n_shown].done)
			tpu_sheet_publish(&plan.trials[n_shown++].sheet, test);
	}
	sum_up(&plan);
	munmap(plan.trials, size);
}
