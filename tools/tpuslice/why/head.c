#include "tools/tpuslice/why/head.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/record/tether.h"

static const char *word_of(const struct tpu_job *job, const struct tpu_job *head)
{
	struct tpu_tether tether;

	if (job->user != head->user ||
	    (job->state != TPU_JOB_PENDING && !tpu_job_holds_hosts(job)) ||
	    !tpu_tether_parse(job->comment, &tether) || tether.job_id != head->id ||
	    tether.restart_count != head->restart_count)
		return NULL;
	return tpu_tether_word(job->comment, tether);
}

static void add_line(const struct tpu_job *job, const char *role, struct tpu_text *text)
{
	const char *reason = *job->system_comment ? job->system_comment : job->reason;
	char *line;

	if (job->state == TPU_JOB_PENDING)
		line = tpu_format("%s, job %u, is pending: %s", role, job->id, reason);
	else
		line = tpu_format("%s, job %u, %s on %s", role, job->id,
				  job->configuring ? "is being formed" : "runs", job->hosts);
	tpu_make_printable(line);
	tpu_text_printf(text, "\n  %s", line);
	free(line);
}

void tpu_why_add_slices(const struct tpu_jobs *jobs, const struct tpu_job *head,
			struct tpu_text *text)
{
	uint32_t n_behind_gate = 0;
	bool has_gate = false;

	for (size_t i = 0; tpu_job_holds_hosts(head) && i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];
		const char *word = word_of(job, head);

		if (word && strcmp(word, TPU_TETHER_GATE) == 0) {
			has_gate = true;
			add_line(job, "its minimum", text);
		} else if (word && has_gate && job->state == TPU_JOB_PENDING) {
			n_behind_gate++;
		} else if (word) {
			add_line(job, job->name, text);
		}
	}
	if (n_behind_gate)
		tpu_text_printf(text, "\n  its %u slices wait for that, and hold no chips",
				n_behind_gate);
}
