/*
 * Ties slices to their elastic head. What is remembered here is only a help: after a restart of the
 * watcher, each wait begins again.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/array.h"
#include "lib/base/clock.h"
#include "lib/client/step.h"
#include "lib/client/update.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/model/record/tether.h"
#include "tools/tpuslice/watch/watcher.h"

#define PROBE_INTERVAL_MS 3000
#define PROBE_TIMEOUT_S 2
/* A head looks at its slices every second. It is given this many passes, and this long. */
#define ANSWER_PASSES 5
#define ANSWER_MS 10000
/* If a pass is later than this, slurmctld may have been away, and no head could answer. */
#define MAX_GAP_MS 5000

struct slice {
	const struct tpu_job *job;
	struct tpu_tether tether;
};

struct family {
	const struct tpu_job *head;
	const struct slice *slices;
	size_t n_slices;
};

static void cancel(struct tpu_watcher *watcher, const struct tpu_job *job, const char *why)
{
	struct tpu_error err;

	if (tpu_job_cancel(job->id, &err) == TPU_OK)
		tpu_watch_log(watcher, "cancelled job %u, since %s", job->id, why);
	else
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
}

static struct tpu_watched_head *remember(struct tpu_watcher *watcher, const struct tpu_job *head,
					 uint32_t restart_count)
{
	for (size_t i = 0; i < watcher->n_heads; i++) {
		if (watcher->heads[i].job_id == head->id &&
		    watcher->heads[i].restart_count == restart_count)
			return &watcher->heads[i];
	}
	tpu_array_reserve(&watcher->heads, &watcher->heads_capacity, watcher->n_heads + 1);
	watcher->heads[watcher->n_heads] =
		(struct tpu_watched_head){ head->id, restart_count,
					   .minutes = head->time_limit_minutes };
	return &watcher->heads[watcher->n_heads++];
}

/*
 * Only an admin can raise the limit of a job that runs, so a slice gains only what its head was
 * seen to gain. The head itself lowers limits, and keeps those of pending slices.
 */
static void follow_limit(struct tpu_watcher *watcher, const struct family *family, uint32_t before)
{
	uint32_t after = family->head->time_limit_minutes;

	if (!before || (after && after <= before))
		return;
	for (size_t i = 0; i < family->n_slices; i++) {
		const struct tpu_job *job = family->slices[i].job;
		struct tpu_error err;

		if (!tpu_job_holds_hosts(job) || !job->time_limit_minutes ||
		    (after && job->end_time >= family->head->end_time))
			continue;
		if (tpu_job_set_time_limit(
			    job->id, after ? job->time_limit_minutes + after - before : 0, &err))
			tpu_watch_log(watcher, "job %u keeps its time limit: %s", job->id,
				      err.text);
		else
			tpu_watch_log(watcher, "extended job %u with its head, job %u", job->id,
				      family->head->id);
	}
}

static _Noreturn void probe_in_child(const struct tpu_job *head)
{
	struct tpu_names hosts = { 0 };

	/* Or it would keep the watcher's lock, and libslurm would write in the journal. */
	closefrom(STDERR_FILENO);
	open("/dev/null", O_WRONLY);
	signal(SIGALRM, SIG_DFL);
	alarm(PROBE_TIMEOUT_S);
	_exit(!tpu_hostlist_expand(head->hosts, head->n_hosts, &hosts, NULL) && hosts.count &&
			      tpu_script_is_seen(head->id, hosts.items[0])
		      ? EXIT_SUCCESS
		      : EXIT_FAILURE);
}

static void collect_probe(struct tpu_watched_head *watched)
{
	int status = 0;

	if (!watched->probe || waitpid(watched->probe, &status, WNOHANG) == 0)
		return;
	watched->probe = 0;
	watched->node_is_silent = status != 0;
}

static void start_probe(struct tpu_watched_head *watched, const struct tpu_job *head)
{
	pid_t pid;

	if (watched->probe || tpu_now_ms() < watched->probe_due_ms)
		return;
	watched->probe_due_ms = tpu_now_ms() + PROBE_INTERVAL_MS;
	pid = fork();
	if (pid == 0)
		probe_in_child(head);
	watched->probe = pid > 0 ? pid : 0;
}

static bool says(const struct tpu_job *job, struct tpu_tether tether, const char *word)
{
	return strcmp(job->comment, tpu_tether_say(tether, word).text) == 0;
}

/* The watcher's list of jobs may be seconds old. */
static bool is_still_asked(const struct slice *slice)
{
	struct tpu_job fresh;
	bool asked = tpu_job_load(slice->job->id, &fresh, NULL) == TPU_OK &&
		     says(&fresh, slice->tether, TPU_TETHER_ASKED);

	tpu_job_clear(&fresh);
	return asked;
}

/* NULL for a head of the first release, which answers no question. */
static const struct slice *find_messenger(const struct family *family)
{
	for (size_t i = 0; i < family->n_slices; i++) {
		const struct slice *slice = &family->slices[i];
		const char *word = tpu_tether_word(slice->job->comment, slice->tether);

		if (*word && strcmp(word, TPU_TETHER_GATE) != 0)
			return slice;
	}
	return NULL;
}

/* A silent slurmd proves nothing: the head is asked too, through a comment that it puts back. */
static bool has_died(struct tpu_watched_head *watched, const struct family *family)
{
	const struct slice *messenger = find_messenger(family);

	if (messenger && family->head->batch)
		start_probe(watched, family->head);
	if (!messenger || !watched->node_is_silent || family->head->state != TPU_JOB_RUNNING) {
		watched->n_unanswered = 0;
		return false;
	}
	if (!says(messenger->job, messenger->tether, TPU_TETHER_ASKED)) {
		watched->n_unanswered = 0;
		tpu_job_set_comment(messenger->job->id,
				    tpu_tether_say(messenger->tether, TPU_TETHER_ASKED).text, NULL);
		return false;
	}
	if (!watched->n_unanswered++)
		watched->asked_ms = tpu_now_ms();
	return watched->n_unanswered > ANSWER_PASSES &&
	       tpu_now_ms() - watched->asked_ms > ANSWER_MS && is_still_asked(messenger);
}

/* Slurm shows a job as completing for as long as its processes live. A requeue counts at once. */
static bool may_be_saving(const struct tpu_watcher *watcher, struct tpu_watched_head *watched,
			  const struct tpu_job *head)
{
	if (!watched->ended_ms)
		watched->ended_ms = tpu_now_ms();
	return head->completing && head->restart_count - watched->restart_count <= 1 &&
	       tpu_now_ms() - watched->ended_ms < watcher->site.config->checkpoint_time_s * 1000LL;
}

static void tend(struct tpu_watcher *watcher, const struct family *family)
{
	const struct tpu_job *head = family->head;
	uint32_t restart_count = family->slices->tether.restart_count;
	const char *why = "its head has ended";
	bool spares_running = false;

	/* Another user's job counts as ended, so that a comment cannot be used to watch it. */
	if (head && head->user == family->slices->job->user) {
		struct tpu_watched_head *watched = remember(watcher, head, restart_count);

		watched->has_slices = true;
		if (head->restart_count != restart_count || !tpu_job_holds_hosts(head)) {
			spares_running = may_be_saving(watcher, watched, head);
		} else {
			follow_limit(watcher, family, watched->minutes);
			watched->minutes = head->time_limit_minutes;
			if (!has_died(watched, family))
				return;
			why = "neither its head nor the head's node answers";
		}
	}
	for (size_t i = 0; i < family->n_slices; i++) {
		if (!spares_running || !tpu_job_holds_hosts(family->slices[i].job))
			cancel(watcher, family->slices[i].job, why);
	}
}

static int compare_families(const struct slice *a, const struct slice *b)
{
	if (a->tether.job_id != b->tether.job_id)
		return TPU_ORDER(a->tether.job_id, b->tether.job_id);
	if (a->tether.restart_count != b->tether.restart_count)
		return TPU_ORDER(a->tether.restart_count, b->tether.restart_count);
	return TPU_ORDER(a->job->user, b->job->user);
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left;
	const struct slice *b = right;
	int order = compare_families(a, b);

	return order ? order : TPU_ORDER(a->job->id, b->job->id);
}

static size_t list_slices(struct tpu_watcher *watcher, struct slice *slices)
{
	size_t n_slices = 0;

	for (size_t i = 0; i < watcher->jobs.count; i++) {
		const struct tpu_job *job = &watcher->jobs.items[i];

		if (job->state != TPU_JOB_PENDING && !tpu_job_holds_hosts(job))
			continue;
		/* It would stay first in the queue. Its head submits another. */
		if (job->has_record && tpu_job_record_is_handed(&job->record) &&
		    !tpu_claim_is_live(&job->record.claim, time(NULL)))
			cancel(watcher, job, "it did not start on the hosts that were kept for it");
		else if (tpu_tether_parse(job->comment, &slices[n_slices].tether))
			slices[n_slices++].job = job;
	}
	qsort(slices, n_slices, sizeof(*slices), compare_slices);
	return n_slices;
}

void tpu_watch_tend_heads(struct tpu_watcher *watcher)
{
	struct slice *slices = tpu_alloc(watcher->jobs.count + 1, sizeof(*slices));
	size_t n_slices = list_slices(watcher, slices);
	bool was_away = tpu_now_ms() - watcher->queue_due_ms > MAX_GAP_MS;
	size_t n_kept = 0;

	for (size_t i = 0; i < watcher->n_heads; i++) {
		collect_probe(&watcher->heads[i]);
		watcher->heads[i].has_slices = false;
		if (was_away)
			watcher->heads[i].n_unanswered = 0;
	}
	for (size_t first = 0, end = 0; first < n_slices; first = end) {
		while (end < n_slices && !compare_families(&slices[first], &slices[end]))
			end++;
		tend(watcher,
		     &(struct family){ tpu_jobs_find(&watcher->jobs, slices[first].tether.job_id),
				       slices + first, end - first });
	}
	for (size_t i = 0; i < watcher->n_heads; i++) {
		if (watcher->heads[i].has_slices || watcher->heads[i].probe)
			watcher->heads[n_kept++] = watcher->heads[i];
	}
	watcher->n_heads = n_kept;
	free(slices);
}
