/* Works out why each pending job waits, and tells slurmctld what has changed. */
#include <stdlib.h>
#include <string.h>

#include "lib/client/snapshot/queue.h"
#include "tools/tpuslice/watch/watcher.h"

/* Each of the first jobs gets an answer of its own. Those behind share a few, with no advice. */
#define MAX_PLANNED 64
#define MAX_ANSWERS (MAX_PLANNED + 128)
#define OBSTACLES_NAMED 2
/* Bounds the time for which one update holds slurmctld's locks. */
#define NOTES_PER_UPDATE 1000

struct answer {
	const struct tpu_job *job; /* NULL if it is for that job alone */
	char *text;
};

struct pass {
	struct tpu_watcher *watcher;
	const struct tpu_snapshot *snapshot;
	struct tpu_queue queue;
	const char **reasons; /* for each job of the snapshot; NULL for none */
	uint32_t carrier;
	struct answer answers[MAX_ANSWERS];
	size_t n_answers;
	struct tpu_note notes[NOTES_PER_UPDATE];
	size_t n_notes;
};

static char *explain(struct pass *pass, size_t place)
{
	const struct tpu_error *trouble = &pass->watcher->beat.troubles[TPU_TROUBLE_FABRIC];
	const struct tpu_job *job = pass->queue.waiting[place].job;
	const struct tpu_snapshot *snapshot = pass->snapshot;
	struct tpu_explanation explanation;
	struct tpu_text text = { 0 };

	tpu_queue_explain(&pass->queue, place,
			  snapshot->controller.hides_jobs ? (struct tpu_job_ids){ 0 }
							  : tpu_snapshot_job_ids(snapshot),
			  &explanation);
	if (snapshot->controller.hides_nodes)
		tpu_explanation_summarise_without_hosts(&explanation, &text);
	else
		tpu_explanation_summarise(&snapshot->config->inventory, &explanation,
					  OBSTACLES_NAMED, &text);
	if (explanation.paused && trouble->code != TPU_OK && !snapshot->controller.hides_nodes)
		tpu_text_printf(&text, " (%.200s)", trouble->text);
	tpu_explanation_advise(&explanation, &job->record, tpu_job_operand(job).text, &text);
	return tpu_text_take(&text);
}

static bool ask_the_same(const struct pass *pass, const struct tpu_job *a, const struct tpu_job *b)
{
	return a->record_hash == b->record_hash && a->time_limit_minutes == b->time_limit_minutes &&
	       !tpu_clearing_is_for(pass->watcher->tables.clearing, a->id) &&
	       !tpu_clearing_is_for(pass->watcher->tables.clearing, b->id) &&
	       !strcmp(a->partition, b->partition) && !strcmp(a->features, b->features) &&
	       !strcmp(a->excluded_hosts, b->excluded_hosts) &&
	       !strcmp(a->reservation, b->reservation) &&
	       !strcmp(a->required_hosts, b->required_hosts);
}

static const char *stored_reason(const struct tpu_job *job)
{
	return tpu_starts_with(job->system_comment, TPU_REASON_START) ? job->system_comment : NULL;
}

static const char *reason_at(struct pass *pass, size_t place)
{
	const struct tpu_job *job = pass->queue.waiting[place].job;
	bool is_shared = place >= pass->queue.max_planned;

	for (size_t i = 0; is_shared && i < pass->n_answers; i++)
		if (pass->answers[i].job && ask_the_same(pass, pass->answers[i].job, job))
			return pass->answers[i].text;
	if (pass->n_answers == MAX_ANSWERS)
		return TPU_REASON_START "its turn; tpuslice why says more";
	pass->answers[pass->n_answers] =
		(struct answer){ is_shared ? job : NULL, explain(pass, place) };
	return pass->answers[pass->n_answers++].text;
}

/* A job gets none if it waits for something other than hosts, or if its comment is the site's. */
static void find_reasons(struct pass *pass)
{
	for (size_t place = 0; place < pass->queue.n_waiting; place++) {
		const struct tpu_job *job = pass->queue.waiting[place].job;

		if (job->has_record &&
		    (!*job->system_comment || tpu_system_comment_is_ours(job->system_comment)))
			pass->reasons[job - pass->snapshot->jobs.items] = reason_at(pass, place);
	}
}

static void send_notes(struct pass *pass)
{
	struct tpu_error err;

	/* The carrier may have ended meanwhile; the next pass sends the same again. */
	if (pass->n_notes &&
	    tpu_jobs_annotate(pass->carrier, pass->notes, pass->n_notes, &err) == TPU_IO)
		tpu_watch_note(pass->watcher, TPU_TROUBLE_SLURM, &err);
	while (pass->n_notes)
		tpu_claim_clear(&pass->notes[--pass->n_notes].clearing);
}

static void annotate(struct pass *pass, const struct tpu_job *job)
{
	struct tpu_note note = { job->id, pass->reasons[job - pass->snapshot->jobs.items],
				 .clearing = tpu_watch_clearing_of(pass->watcher, pass->snapshot,
								   job->id) };
	const char *stored = stored_reason(job);

	if (strcmp(note.reason ? note.reason : "", stored ? stored : "") == 0 &&
	    tpu_watch_clearing_stands(&job->record.clearing, &note.clearing)) {
		tpu_claim_clear(&note.clearing);
		return;
	}
	if (note.clearing.hosts && !job->record.clearing.hosts)
		tpu_site_log(&pass->watcher->site, job->id, "clearing %s for it",
			     note.clearing.hosts);
	pass->notes[pass->n_notes++] = note;
	if (pass->n_notes == NOTES_PER_UPDATE)
		send_notes(pass);
}

void tpu_watch_annotate(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	const struct tpu_jobs *jobs = &snapshot->jobs;
	struct pass pass = { .watcher = watcher,
			     .snapshot = snapshot,
			     .reasons = tpu_alloc(jobs->count, sizeof(*pass.reasons)) };
	struct tpu_error err;

	tpu_watch_review_clearings(watcher, snapshot);
	if (tpu_queue_load(snapshot, MAX_PLANNED, &pass.queue, &err) != TPU_OK)
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
	find_reasons(&pass);
	for (size_t i = 0; i < jobs->count; i++)
		if (jobs->items[i].state == TPU_JOB_PENDING && jobs->items[i].has_record &&
		    !jobs->items[i].cron)
			pass.carrier = jobs->items[i].id;
	for (size_t i = 0; pass.carrier && i < jobs->count; i++)
		if (jobs->items[i].state == TPU_JOB_PENDING && jobs->items[i].has_record)
			annotate(&pass, &jobs->items[i]);
	send_notes(&pass);
	for (size_t i = 0; i < pass.n_answers; i++)
		free(pass.answers[i].text);
	free(pass.reasons);
	tpu_queue_clear(&pass.queue);
}
