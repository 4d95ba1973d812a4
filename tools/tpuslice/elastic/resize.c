#include "tools/tpuslice/elastic/resize.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/client/update.h"

#define ANSWER_CHECK_MS 200
#define ANSWER_S 60

static enum tpu_status resize(struct tpu_head *head, const char *text, struct tpu_error *err)
{
	const struct tpu_elastic_options *options = head->order.options;
	struct tpu_slice_order alone = head->order;
	struct tpu_request range = { 0 };
	struct tpu_job trial;

	if (tpu_request_set(&range, "tpu-slices", text, err))
		return err->code;
	if (options->keeps_max && range.max_slices > options->limits.max_slices)
		return tpu_fail(err, TPU_BAD_INPUT, "Pathways was started for at most %u slices",
				options->limits.max_slices);
	alone.gate_id = 0;
	if (tpu_submit_trial(&alone, range.min_slices, &trial, err))
		return err->code;
	tpu_job_clear(&trial);
	if (head->order.gate_id && range.min_slices != head->roster.limits.min_slices)
		tpu_gang_disband(&head->roster, &head->order, "the minimum has changed", 0);
	tpu_roster_resize(&head->roster, range.min_slices, range.max_slices);
	tpu_head_export_range(head);
	/* Before the answer, which the asker acts on. The round reports a failure. */
	tpu_head_publish(head, &(struct tpu_error){ 0 });
	fprintf(stderr, "tpuslice: the range is now %u to %u slices\n", range.min_slices,
		range.max_slices);
	return TPU_OK;
}

enum tpu_status tpu_head_answer(struct tpu_head *head, const struct tpu_jobs *jobs,
				struct tpu_error *err)
{
	for (size_t i = 0; i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];
		const char *word = tpu_tether_word(job->comment, head->order.tether);
		char answer[sizeof(TPU_TETHER_REFUSED) + sizeof(err->text)] = TPU_TETHER_SLICE;
		struct tpu_error refusal;

		if (!word || (job->state != TPU_JOB_PENDING && !tpu_job_holds_hosts(job)))
			continue;
		if (!tpu_starts_with(word, TPU_TETHER_RESIZE) &&
		    strcmp(word, TPU_TETHER_ASKED) != 0)
			continue;
		if (tpu_starts_with(word, TPU_TETHER_RESIZE) &&
		    resize(head, word + strlen(TPU_TETHER_RESIZE), &refusal))
			snprintf(answer, sizeof(answer), TPU_TETHER_REFUSED "%s", refusal.text);
		if (tpu_job_set_comment(job->id, tpu_tether_say(head->order.tether, answer).text,
					err))
			return err->code;
	}
	return TPU_OK;
}

/* The newest slice, since the watcher's question goes to the oldest. */
static enum tpu_status find_messenger(uint32_t head_id, uint32_t *job_id, struct tpu_tether *tether,
				      struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	const struct tpu_job *head;
	struct tpu_jobs jobs;

	if (tpu_jobs_load(&jobs, err))
		return err->code;
	head = tpu_jobs_find(&jobs, head_id);
	*job_id = 0;
	for (size_t i = 0; head && head->state == TPU_JOB_RUNNING && i < jobs.count; i++) {
		const struct tpu_job *job = &jobs.items[i];
		struct tpu_tether found;
		const char *word;

		if (job->user != head->user ||
		    (job->state != TPU_JOB_PENDING && !tpu_job_holds_hosts(job)) ||
		    !tpu_tether_parse(job->comment, &found) || found.job_id != head_id ||
		    found.restart_count != head->restart_count)
			continue;
		word = tpu_tether_word(job->comment, found);
		if (!*word || strcmp(word, TPU_TETHER_GATE) == 0)
			continue;
		if (*job_id && found.pid != tether->pid)
			status = tpu_fail(err, TPU_CONFLICT,
					  "job %u runs several heads, so none is resized", head_id);
		*job_id = job->id;
		*tether = found;
	}
	tpu_jobs_clear(&jobs);
	if (!*job_id)
		return tpu_fail(err, TPU_NOT_FOUND,
				"job %u is no running elastic head of this release with a slice in "
				"the queue",
				head_id);
	return status;
}

/* TPU_NOT_NOW until there is one. */
static enum tpu_status read_answer(uint32_t job_id, struct tpu_tether tether, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	struct tpu_job job;
	const char *word;

	if (tpu_job_load(job_id, &job, err))
		return err->code;
	tpu_make_printable(job.comment);
	word = tpu_tether_word(job.comment, tether);
	if (word && tpu_starts_with(word, TPU_TETHER_REFUSED))
		status = tpu_fail(err, TPU_BAD_INPUT, "%s", word + strlen(TPU_TETHER_REFUSED));
	else if (!word || strcmp(word, TPU_TETHER_SLICE) != 0)
		status = tpu_fail(
			err,
			job.state == TPU_JOB_PENDING || tpu_job_holds_hosts(&job) ? TPU_NOT_NOW
										  : TPU_IO,
			"job %u has not answered; see 'tpuslice members %u', and try again",
			tether.job_id, tether.job_id);
	tpu_job_clear(&job);
	return status;
}

static enum tpu_status request(const char *job, const char *text, struct tpu_error *err)
{
	int64_t deadline_ms = tpu_now_ms() + (int64_t)ANSWER_S * 1000;
	struct tpu_request range = { 0 };
	struct tpu_tether tether = { 0 };
	uint32_t job_id = 0;
	uint32_t head_id;
	enum tpu_status status;
	char word[64];

	if (tpu_request_set(&range, "tpu-slices", text, err) ||
	    tpu_job_resolve(job, &head_id, err) || find_messenger(head_id, &job_id, &tether, err))
		return err->code;
	snprintf(word, sizeof(word), TPU_TETHER_RESIZE "%u-%u", range.min_slices, range.max_slices);
	if (tpu_job_set_comment(job_id, tpu_tether_say(tether, word).text, err))
		return err->code;
	do {
		tpu_sleep_ms(ANSWER_CHECK_MS);
		status = read_answer(job_id, tether, err);
	} while (status == TPU_NOT_NOW && tpu_now_ms() < deadline_ms);
	if (status == TPU_OK)
		printf("job %u now keeps %u to %u slices\n", head_id, range.min_slices,
		       range.max_slices);
	return status;
}

int tpu_resize_command(int argc, char **argv)
{
	const struct tpu_cli_usage usage = {
		.operands = "resize JOB MIN-MAX",
		.min_operands = 3,
		.max_operands = 3,
		.description = "Change the range of a running head. Slices whose id is MAX or more "
			       "are\ncancelled.",
		.examples = "tpuslice elastic resize 42 2-6\n",
	};
	struct tpu_cli_arguments arguments;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (request(arguments.operands[1], arguments.operands[2], &err))
		return tpu_cli_fail(&err);
	return TPU_EXIT_OK;
}
