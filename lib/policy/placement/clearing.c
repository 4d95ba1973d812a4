#include "lib/policy/placement/clearing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/policy/placement/search.h"

/* A job is large from a quarter of a pod on. Backfill's plan is enough for smaller ones. */
#define LARGE_FRACTION 4
#define MAX_WAITERS 64
/* Turns the share of cubes that are broken into a rate at which they break. */
#define TYPICAL_REPAIR_S 86400
/* Backfill rounds times, and must see room for the job before those that are planned after it. */
#define ROUNDING_SLACK_S 3600
/* A job whose cubes have been free this long is waiting for something else. */
#define IDLE_LIMIT_S 300

struct pod_clearing {
	struct tpu_closure closure; /* job_id is 0 if the pod has none */
	uint32_t last_job_id;       /* before this review */
	uint32_t n_closed;
	time_t free_since;
};

struct tpu_clearing {
	const struct tpu_inventory *inventory;
	uint32_t after_s;
	uint32_t fewest_hosts; /* that are large in some pod */
	struct pod_clearing *pods;
	bool *closed;    /* per cube */
	uint16_t *masks; /* scratch: a mask per cube */
	struct tpu_waiter waiters[MAX_WAITERS];
	uint32_t n_waiters;
};

struct candidate {
	uint32_t cube;
	bool planned;
	bool sound;
	bool kept; /* it is sound, or has broken since it was closed */
	time_t release;
};

static uint32_t large_cubes(const struct tpu_pod *pod)
{
	return (pod->n_cubes + LARGE_FRACTION - 1) / LARGE_FRACTION;
}

struct tpu_clearing *tpu_clearing_create(const struct tpu_inventory *inventory, uint32_t after_s)
{
	struct tpu_clearing *clearing = tpu_alloc(1, sizeof(*clearing));

	clearing->inventory = inventory;
	clearing->after_s = after_s;
	clearing->fewest_hosts = UINT32_MAX;
	for (uint32_t pod = 0; after_s && pod < inventory->n_pods; pod++) {
		uint32_t n_hosts = large_cubes(&inventory->pods[pod]) * TPU_CUBE_HOSTS;

		if (tpu_pod_is_optical(&inventory->pods[pod]) && n_hosts < clearing->fewest_hosts)
			clearing->fewest_hosts = n_hosts;
	}
	clearing->pods = tpu_alloc(inventory->n_pods, sizeof(*clearing->pods));
	clearing->closed = tpu_alloc(inventory->n_cubes, sizeof(*clearing->closed));
	clearing->masks = tpu_alloc(inventory->n_cubes, sizeof(*clearing->masks));
	return clearing;
}

void tpu_clearing_destroy(struct tpu_clearing *clearing)
{
	if (!clearing)
		return;
	free(clearing->pods);
	free(clearing->closed);
	free(clearing->masks);
	free(clearing);
}

/* By size first: cubes that were cleared for one large job are cheap to keep for the next. */
static bool goes_before(const struct tpu_waiter *a, const struct tpu_waiter *b)
{
	if (a->standing.tier != b->standing.tier)
		return a->standing.tier > b->standing.tier;
	if (a->n_hosts != b->n_hosts)
		return a->n_hosts > b->n_hosts;
	return a->standing.priority > b->standing.priority;
}

void tpu_clearing_offer(struct tpu_clearing *clearing, const struct tpu_waiter *waiter, time_t now)
{
	uint32_t place = clearing->n_waiters;

	if (waiter->n_hosts < clearing->fewest_hosts ||
	    (!waiter->standing.recovering && now - waiter->standing.since < clearing->after_s))
		return;
	if (clearing->n_waiters < MAX_WAITERS)
		clearing->n_waiters++;
	else if (!goes_before(waiter, &clearing->waiters[--place]))
		return;
	for (; place && goes_before(waiter, &clearing->waiters[place - 1]); place--)
		clearing->waiters[place] = clearing->waiters[place - 1];
	clearing->waiters[place] = *waiter;
}

static int compare_candidates(const void *first, const void *second)
{
	const struct candidate *a = first;
	const struct candidate *b = second;

	if (a->planned != b->planned)
		return b->planned - a->planned;
	if (a->kept != b->kept)
		return b->kept - a->kept;
	if (a->release != b->release)
		return TPU_ORDER(a->release, b->release);
	return a->sound != b->sound ? b->sound - a->sound : TPU_ORDER(a->cube, b->cube);
}

/* The job's cubes in one pod, and those that could stand in for them. */
struct choice {
	struct candidate candidates[TPU_MAX_POD_CUBES];
	uint32_t n_candidates;
	uint32_t n_planned;
	uint32_t n_sound;
};

static void list_candidates(const struct tpu_clearing *clearing, const struct tpu_board *board,
			    const struct tpu_query *query, const struct tpu_pod *pod,
			    struct choice *choice)
{
	choice->n_candidates = choice->n_planned = choice->n_sound = 0;
	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		const struct tpu_cube_state *state = &board->cubes[cube];
		struct candidate candidate = { .cube = cube,
					       .planned = clearing->masks[cube],
					       .sound = tpu_cube_is_sound(state),
					       .release = state->release[1] };

		if (board->inventory->cubes[cube].present != TPU_WHOLE_CUBE || state->foreign ||
		    (state->spare && !query->may_use_spares) ||
		    (query->allowed && query->allowed[cube] != TPU_WHOLE_CUBE))
			continue;
		candidate.kept = candidate.sound || clearing->closed[cube];
		choice->candidates[choice->n_candidates++] = candidate;
		choice->n_planned += candidate.planned;
		choice->n_sound += candidate.sound;
	}
}

/* The cubes expected to be broken when they are needed, and a standard deviation more. */
static uint32_t margin_cubes(const struct choice *choice, time_t exposure_s)
{
	double expected = (double)choice->n_planned * (choice->n_candidates - choice->n_sound) /
			  choice->n_sound * fmin((double)exposure_s / TYPICAL_REPAIR_S, 1);

	return (uint32_t)(expected + sqrt(expected));
}

static void close_cubes(struct tpu_clearing *clearing, uint32_t pod_index,
			const struct tpu_query *query, time_t start, struct choice *choice)
{
	const struct tpu_pod *pod = &clearing->inventory->pods[pod_index];
	struct pod_clearing *own = &clearing->pods[pod_index];
	time_t wait_s = start - query->now;
	uint32_t n_closed = choice->n_planned + margin_cubes(choice, wait_s + query->duration_s);

	if (own->last_job_id != query->job_id || wait_s)
		own->free_since = start;
	else if (own->free_since > query->now)
		own->free_since = query->now;
	if (own->last_job_id == query->job_id && own->n_closed > n_closed)
		n_closed = own->n_closed;
	own->n_closed = n_closed < choice->n_candidates ? n_closed : choice->n_candidates;
	own->closure = (struct tpu_closure){
		.job_id = query->job_id,
		.standing = query->standing,
		/* Jobs that fill the whole wait leave no room to gain back what faults cost. */
		.from = query->now + (own->n_closed > choice->n_planned ? wait_s / 2 : wait_s),
		.until = start + query->duration_s + ROUNDING_SLACK_S,
		.longest_delay_s = (time_t)TPU_LONGEST_DELAY * clearing->after_s,
	};
	if (query->now - own->free_since > IDLE_LIMIT_S)
		own->n_closed = 0;
	qsort(choice->candidates, choice->n_candidates, sizeof(*choice->candidates),
	      compare_candidates);
	memset(&clearing->closed[pod->first_cube], 0, pod->n_cubes * sizeof(*clearing->closed));
	for (uint32_t i = 0; i < own->n_closed; i++)
		clearing->closed[choice->candidates[i].cube] = true;
}

/* Leaves the planned hosts in the scratch masks. */
static bool plan(struct tpu_clearing *clearing, struct tpu_board *board, struct tpu_query query,
		 time_t *start)
{
	const struct tpu_inventory *inventory = board->inventory;
	struct tpu_placement placement;

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		bool taken = clearing->pods[inventory->cubes[cube].pod].closure.job_id;

		clearing->masks[cube] = taken ? 0 : board->cubes[cube].working;
		if (query.allowed)
			clearing->masks[cube] &= query.allowed[cube];
	}
	query.allowed = clearing->masks;
	query.max_slices = query.min_slices;
	if (tpu_place(board, &query, &placement) != TPU_OK ||
	    placement.hosts_per_slice < TPU_CUBE_HOSTS)
		return false;
	memset(clearing->masks, 0, inventory->n_cubes * sizeof(*clearing->masks));
	for (uint32_t i = 0; i < placement.n_slices * placement.hosts_per_slice; i++)
		tpu_hosts_add(clearing->masks, placement.hosts[i]);
	*start = placement.start;
	return true;
}

/* Returns in how many pods the job has got a clearing. */
static uint32_t clear_for(struct tpu_clearing *clearing, struct tpu_board *board,
			  const struct tpu_query *query)
{
	uint32_t n_pods = 0;
	struct choice choice;
	time_t start;

	if (!plan(clearing, board, *query, &start))
		return 0;
	for (uint32_t index = 0; index < board->inventory->n_pods; index++) {
		const struct tpu_pod *pod = &board->inventory->pods[index];

		if (!tpu_pod_is_optical(pod))
			continue;
		list_candidates(clearing, board, query, pod, &choice);
		if (!choice.n_sound || choice.n_planned < large_cubes(pod))
			continue;
		close_cubes(clearing, index, query, start, &choice);
		n_pods++;
	}
	return n_pods;
}

bool tpu_clearing_review(struct tpu_clearing *clearing, struct tpu_board *board,
			 tpu_waiter_query *query_of, void *context)
{
	const struct tpu_inventory *inventory = clearing->inventory;
	uint32_t n_taken = 0;
	bool changed = false;

	for (uint32_t pod = 0; pod < inventory->n_pods; pod++) {
		clearing->pods[pod].last_job_id = clearing->pods[pod].closure.job_id;
		clearing->pods[pod].closure.job_id = 0;
	}
	tpu_clearing_mark(clearing, board);
	for (uint32_t i = 0; i < clearing->n_waiters && n_taken < inventory->n_pods; i++) {
		struct tpu_query query;

		if (query_of(&clearing->waiters[i], context, &query))
			n_taken += clear_for(clearing, board, &query);
	}
	clearing->n_waiters = 0;
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		const struct pod_clearing *own = &clearing->pods[inventory->cubes[cube].pod];

		changed |= own->last_job_id != own->closure.job_id;
		clearing->closed[cube] &= own->closure.job_id != 0;
	}
	tpu_clearing_mark(clearing, board);
	return changed;
}

void tpu_clearing_mark(const struct tpu_clearing *clearing, struct tpu_board *board)
{
	for (uint32_t cube = 0; cube < board->inventory->n_cubes; cube++) {
		const struct tpu_closure *closure =
			&clearing->pods[board->inventory->cubes[cube].pod].closure;

		board->cubes[cube].closure =
			closure->job_id && clearing->closed[cube] ? closure : NULL;
	}
}

bool tpu_clearing_is_for(const struct tpu_clearing *clearing, uint32_t job_id)
{
	for (uint32_t pod = 0; pod < clearing->inventory->n_pods; pod++) {
		if (clearing->pods[pod].closure.job_id == job_id)
			return true;
	}
	return false;
}
