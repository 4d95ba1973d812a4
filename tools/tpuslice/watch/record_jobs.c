/* The events in the jobs' records: starts, restarts, fallbacks, moves, ends and holds. */
#include <string.h>

#include "lib/policy/recovery/story.h"
#include "tools/tpuslice/watch/recorder.h"

#define SLURMCTLD "slurmctld"
#define ORDERED_MOVE "moved by "

enum mark {
	UNTOLD,
	TOLD,
	OPEN, /* a start that is told, and had no end at the last pass */
};

struct pass {
	struct tpu_watcher *watcher;
	struct tpu_recorder *recorder;
	struct tpu_index told;
	size_t n_open;
	size_t n_found_again; /* of those that were open before */
	time_t now;
};

/* An end is told again if its cause changes, as when hardware is blamed late. */
static uint64_t key_of(const struct tpu_event *event)
{
	enum tpu_event_kind kind = event->kind;
	uint64_t key;

	if (kind == TPU_EVENT_RESTART || kind == TPU_EVENT_RUNNING)
		kind = TPU_EVENT_START;
	key = tpu_key_mix(kind == TPU_EVENT_RELEASE ? TPU_EVENT_HOLD : kind, event->job);
	key = tpu_key_mix(tpu_key_mix(key, event->restart), event->start);
	return kind == TPU_EVENT_END && event->cause ? tpu_key_mix(key, tpu_hash(event->cause))
						     : key;
}

void tpu_recall_job(struct tpu_recorder *recorder, const struct tpu_event *event)
{
	*tpu_index_at(&recorder->told, key_of(event)) =
		event->kind == TPU_EVENT_RELEASE ? UNTOLD : TOLD;
}

/* Returns whether the event is news. The caller then tells it. */
static bool is_news(struct pass *pass, const struct tpu_event *event, time_t when)
{
	if (when >= pass->recorder->horizon && !tpu_index_get(&pass->recorder->told, key_of(event)))
		return true;
	*tpu_index_at(&pass->told, key_of(event)) = TOLD;
	return false;
}

/* Only the latest attempt's are in the record. The caller frees them. */
static char *hosts_of(const struct tpu_job *job, const struct tpu_event *event)
{
	const struct tpu_grant *grant = &job->record.grant;
	struct tpu_text hosts = { 0 };

	for (uint32_t i = 0;
	     event->start && event->restart == grant->restart_count && i < grant->n_slices; i++)
		tpu_text_printf(&hosts, "%s%s", i ? "," : "", grant->slices[i].hosts);
	return tpu_text_take(&hosts);
}

/* Frees the detail. What cannot be written is tried again at the next pass. */
static void tell(struct pass *pass, const struct tpu_job *job, struct tpu_event event, time_t when,
		 char *detail)
{
	char *hosts = hosts_of(job, &event);

	event.hosts = hosts;
	event.by = event.by ? event.by : SLURMCTLD;
	event.at = when < pass->now ? when : 0;
	if (tpu_site_record(&pass->watcher->site, event, "%s", detail) ==
	    (event.kind != TPU_EVENT_RELEASE))
		*tpu_index_at(&pass->told, key_of(&event)) = TOLD;
	free(hosts);
	free(detail);
}

static uint32_t chips_of(const struct tpu_attempt *attempt)
{
	return tpu_shape_chips(attempt->shape) * attempt->n_slices;
}

static void record_start(struct pass *pass, const struct tpu_job *job,
			 const struct tpu_attempt *attempt)
{
	struct tpu_event event = tpu_event_of_job(TPU_EVENT_START, job, attempt);
	uint64_t key = key_of(&event);

	event.kind = attempt->restart_count ? TPU_EVENT_RESTART : TPU_EVENT_START;
	if (is_news(pass, &event, attempt->start))
		tell(pass, job, event, attempt->start,
		     tpu_format("%s attempt %u: %s on %s",
				attempt->restart_count ? "restarted as" : "started",
				attempt->restart_count, event.shape, attempt->cubes));
	pass->n_found_again += tpu_index_get(&pass->recorder->told, key) == OPEN;
	if (!attempt->end && tpu_index_get(&pass->told, key)) {
		*tpu_index_at(&pass->told, key) = OPEN;
		pass->n_open++;
	}
	event.kind = TPU_EVENT_FALLBACK;
	if (event.after && chips_of(attempt) < chips_of(attempt - 1) &&
	    is_news(pass, &event, attempt->start))
		tell(pass, job, event, attempt->start,
		     tpu_format("fell back from %s to %s", tpu_attempt_size(attempt - 1).text,
				event.shape));
}

static void record_end(struct pass *pass, const struct tpu_job *job,
		       const struct tpu_attempt *attempt)
{
	struct tpu_event event = tpu_event_of_job(TPU_EVENT_MOVE, job, attempt);
	bool is_latest = attempt == tpu_history_back(&job->record.history, 0);

	/* The watcher's own moves are told when it makes them. */
	if (attempt->cause == TPU_CAUSE_MOVE && tpu_starts_with(attempt->detail, ORDERED_MOVE)) {
		event.by = tpu_starts_with(attempt->detail, ORDERED_MOVE "its owner") ? event.user
										      : "an admin";
		if (is_news(pass, &event, attempt->end ? attempt->end : pass->now))
			tell(pass, job, event, attempt->end ? attempt->end : pass->now,
			     tpu_strdup(attempt->detail));
	}
	event.kind = TPU_EVENT_END;
	event.by = NULL;
	/* The epilog may yet blame the hardware. */
	if (attempt->end && is_news(pass, &event, attempt->end) &&
	    !(is_latest && job->completing && tpu_cause_may_hide_fault(attempt->cause)))
		tell(pass, job, event, attempt->end,
		     tpu_format("attempt %u ended: %s", attempt->restart_count,
				tpu_attempt_why(attempt)));
}

static void record_hold(struct pass *pass, const struct tpu_job *job)
{
	struct tpu_event event = { .kind = TPU_EVENT_HOLD, .job = job->id };
	bool is_held = job->state == TPU_JOB_PENDING && !job->priority;

	if (is_held && is_news(pass, &event, pass->now)) {
		event = tpu_event_of_job(TPU_EVENT_HOLD, job, NULL);
		event.by = strcmp(job->reason, "JobHeldUser") == 0    ? event.user
			   : strcmp(job->reason, "JobHeldAdmin") == 0 ? "an admin"
								      : NULL;
		tell(pass, job, event, pass->now, tpu_format("held: %s", job->reason));
	} else if (!is_held && tpu_index_get(&pass->recorder->told, key_of(&event)) &&
		   job->state != TPU_JOB_CANCELLED) {
		tell(pass, job, tpu_event_of_job(TPU_EVENT_RELEASE, job, NULL), pass->now,
		     tpu_strdup("released"));
	}
}

void tpu_record_jobs(struct tpu_watcher *watcher, time_t now)
{
	struct tpu_recorder *recorder = watcher->tables.recorder;
	struct pass pass = { watcher, recorder, .now = now };

	for (size_t i = 0; i < watcher->jobs.count; i++) {
		const struct tpu_job *job = &watcher->jobs.items[i];

		if (!job->has_record)
			continue;
		for (uint32_t n = 0; n < job->record.history.count; n++) {
			record_start(&pass, job, &job->record.history.attempts[n]);
			record_end(&pass, job, &job->record.history.attempts[n]);
		}
		record_hold(&pass, job);
	}
	if (pass.n_found_again < recorder->n_open)
		recorder->census_due = 0;
	tpu_index_clear(&recorder->told);
	recorder->told = pass.told;
	recorder->n_open = pass.n_open;
}

bool tpu_record_running(struct tpu_watcher *watcher)
{
	bool is_written = true;

	for (size_t i = 0; is_written && i < watcher->jobs.count; i++) {
		const struct tpu_job *job = &watcher->jobs.items[i];
		const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
		struct tpu_event event;
		char *hosts;

		if (!attempt || attempt->end || !tpu_job_holds_hosts(job))
			continue;
		event = tpu_event_of_job(TPU_EVENT_RUNNING, job, attempt);
		event.hosts = hosts = hosts_of(job, &event);
		is_written = tpu_site_record(&watcher->site, event, "attempt %u runs",
					     attempt->restart_count);
		free(hosts);
	}
	return is_written;
}
