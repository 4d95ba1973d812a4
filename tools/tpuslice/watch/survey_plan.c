#include "tools/tpuslice/watch/survey_plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_DOUBLINGS 16
#define STIRRED_FOR_MS 60000
#define STIRRED_INTERVAL_MS 1000

static bool is_pressing(const struct tpu_turn *turn)
{
	return turn->running || turn->urgent;
}

static bool is_due(const struct tpu_turn *turn, struct tpu_pace pace, int64_t now_ms)
{
	int64_t interval_ms = pace.survey_ms;

	if (is_pressing(turn))
		interval_ms = turn->failures ? pace.probe_ms << turn->failures : 0;
	else if (turn->stirred_ms && now_ms - turn->stirred_ms < STIRRED_FOR_MS && !turn->failures)
		interval_ms = STIRRED_INTERVAL_MS;
	return !turn->asked_ms || now_ms - turn->asked_ms >= MIN(interval_ms, pace.survey_ms);
}

static int compare_turns(const void *left, const void *right, void *context)
{
	const struct tpu_turn *turns = context;
	const struct tpu_turn *a = &turns[*(const uint32_t *)left];
	const struct tpu_turn *b = &turns[*(const uint32_t *)right];

	if (is_pressing(a) != is_pressing(b))
		return is_pressing(a) ? -1 : 1;
	if (a->asked_ms != b->asked_ms)
		return a->asked_ms < b->asked_ms ? -1 : 1;
	return (a > b) - (a < b);
}

/* How many of the cubes *requests pay for; takes that from them. */
static size_t afford(const struct tpu_turn *turns, const uint32_t *cubes, size_t n_cubes,
		     int64_t *requests)
{
	size_t count = 0;

	while (count < n_cubes && (*requests > 0 || !count))
		*requests -= 1 + turns[cubes[count++]].leads_super_slice;
	return count;
}

size_t tpu_survey_choose(const struct tpu_turn *turns, uint32_t n_cubes, struct tpu_pace pace,
			 int64_t now_ms, uint32_t *chosen)
{
	size_t n_due = 0;
	size_t n_pressing = 0;
	int64_t reserved;
	int64_t requests;
	size_t n_first;
	size_t n_rest;

	for (uint32_t cube = 0; cube < n_cubes; cube++)
		if (is_due(&turns[cube], pace, now_ms)) {
			chosen[n_due++] = cube;
			n_pressing += is_pressing(&turns[cube]);
		}
	qsort_r(chosen, n_due, sizeof(*chosen), compare_turns, (void *)turns);
	reserved = MIN(n_due - n_pressing, pace.requests / 4);
	requests = pace.requests - reserved;
	n_first = afford(turns, chosen, n_pressing, &requests);
	requests += reserved;
	n_rest = afford(turns, chosen + n_pressing, n_due - n_pressing, &requests);
	memmove(chosen + n_first, chosen + n_pressing, n_rest * sizeof(*chosen));
	return n_first + n_rest;
}

void tpu_turn_take(struct tpu_turn *turn, bool answered, int64_t now_ms)
{
	turn->asked_ms = now_ms;
	if (answered)
		turn->answered_ms = now_ms;
	turn->urgent = false;
	turn->failures = answered ? 0 : MIN(turn->failures + 1, MAX_DOUBLINGS);
}

void tpu_turn_stir(struct tpu_turn *turn, int64_t now_ms)
{
	turn->urgent = true;
	turn->stirred_ms = now_ms;
}

void tpu_turn_put_first(struct tpu_turn *turn)
{
	turn->urgent = true;
	turn->asked_ms = 0;
}
