#include "lib/policy/recovery/story.h"

#include <stdio.h>
#include <string.h>

struct tpu_name tpu_attempt_size(const struct tpu_attempt *attempt)
{
	struct tpu_name shape = tpu_shape_name(attempt->shape);
	struct tpu_name size;

	if (attempt->n_slices == 1)
		return shape;
	snprintf(size.text, sizeof(size.text), "%u x %.24s", attempt->n_slices, shape.text);
	return size;
}

const char *tpu_attempt_why(const struct tpu_attempt *attempt)
{
	return attempt->detail[0] ? attempt->detail : tpu_cause_name(attempt->cause);
}

/* The job's output has no trace of attempts that never ran, so tell of the last one that did. */
static const struct tpu_attempt *previous_attempt(const struct tpu_history *history)
{
	for (uint32_t n_back = 1; n_back < history->count; n_back++)
		if (tpu_history_back(history, n_back)->ready)
			return tpu_history_back(history, n_back);
	return tpu_history_back(history, 1);
}

struct tpu_line tpu_restart_reason(const struct tpu_job_record *record)
{
	const struct tpu_attempt *latest = tpu_history_back(&record->history, 0);
	const struct tpu_attempt *before = previous_attempt(&record->history);
	struct tpu_line line = { "" };
	struct tpu_text text = { 0 };

	if (!before)
		return line;
	tpu_text_printf(&text, "%s; now %s", tpu_attempt_why(before),
			tpu_attempt_size(latest).text);
	if (strcmp(tpu_attempt_size(latest).text, tpu_attempt_size(before).text) != 0)
		tpu_text_printf(&text, " instead of %s", tpu_attempt_size(before).text);
	if (record->grant.n_slices == 1 &&
	    tpu_shape_hosts(latest->shape, record->chips_per_host) < TPU_CUBE_HOSTS)
		tpu_text_printf(&text, " on %s", record->grant.slices[0].hosts);
	else if (strcmp(latest->cubes, before->cubes) != 0)
		tpu_text_printf(&text, " on %s, before on %s", latest->cubes, before->cubes);
	else
		tpu_text_printf(&text, " on %s", latest->cubes);
	tpu_copy(line.text, sizeof(line.text), tpu_text_peek(&text));
	tpu_text_clear(&text);
	return line;
}

time_t tpu_history_lost_s(const struct tpu_history *history, uint32_t index, time_t now)
{
	const struct tpu_attempt *attempt = &history->attempts[index];
	time_t until = now;

	if (!tpu_cause_is(attempt->cause, TPU_RESTARTS) || !attempt->end)
		return 0;
	if (index + 1 < history->count && (attempt[1].ready || attempt[1].end))
		until = attempt[1].ready ? attempt[1].ready : attempt[1].end;
	return until > attempt->end ? until - attempt->end : 0;
}

static int64_t span_s(time_t from, time_t until)
{
	return from && until > from ? until - from : 0;
}

void tpu_history_spending(const struct tpu_job_record *record, time_t now,
			  int64_t chip_s[TPU_SPENDINGS])
{
	const struct tpu_history *history = &record->history;
	int64_t wanted = (int64_t)tpu_shape_chips(tpu_request_least(&record->request)) *
			 record->request.min_slices;

	memset(chip_s, 0, TPU_SPENDINGS * sizeof(*chip_s));
	for (uint32_t i = 0; i < history->count; i++) {
		const struct tpu_attempt *attempt = &history->attempts[i];
		int64_t chips = (int64_t)tpu_shape_chips(attempt->shape) * attempt->n_slices;
		time_t end = attempt->end ? attempt->end : now;
		int64_t ran_s = span_s(attempt->ready, end - attempt->hung_s);

		chip_s[TPU_SPENT_COMPUTING] += chips * ran_s;
		chip_s[TPU_SPENT_FORMING] +=
			chips * span_s(attempt->start, attempt->ready ? attempt->ready : end);
		chip_s[TPU_SPENT_HUNG] += chips * attempt->hung_s;
		if (chips < wanted)
			chip_s[TPU_SPENT_SMALLER] += (wanted - chips) * ran_s;
		if (tpu_cause_is(attempt->cause, TPU_RESTARTS))
			chip_s[TPU_SPENT_RESTARTING] +=
				wanted * span_s(attempt->end,
						i + 1 < history->count ? attempt[1].start : now);
	}
}

struct tpu_line tpu_failure_words(const struct tpu_failure *failure)
{
	struct tpu_line line = { "" };

	if (*failure->host)
		snprintf(line.text, sizeof(line.text), "rank %u on %s ended with status %u",
			 failure->rank, failure->host, failure->status);
	return line;
}
