#include "lib/policy/explain/explain.h"

#include <stdlib.h>

#include "lib/policy/placement/nearest.h"

struct inquiry {
	struct tpu_board *board;
	const uint16_t *scope;
	struct tpu_query query; /* on the working hosts of the scope */
	struct tpu_job_ids job_ids;
	struct tpu_explanation *explanation;
};

static uint32_t count_free(const struct inquiry *inquiry, struct tpu_shape shape, uint32_t least,
			   uint32_t most)
{
	struct tpu_query query = inquiry->query;
	struct tpu_placement placement;

	query.shape = shape;
	query.min_slices = least;
	query.max_slices = most;
	query.not_after = query.now;
	query.required = NULL;
	return tpu_place(inquiry->board, &query, &placement) == TPU_OK ? placement.n_slices : 0;
}

static bool starts_now(struct tpu_shape shape, const void *argument)
{
	const struct inquiry *inquiry = argument;

	return count_free(inquiry, shape, inquiry->query.min_slices, inquiry->query.min_slices);
}

static void add_obstacle(struct tpu_explanation *explanation, struct tpu_obstacle obstacle)
{
	if (explanation->n_obstacles < TPU_MAX_OBSTACLES)
		explanation->obstacles[explanation->n_obstacles++] = obstacle;
	else
		explanation->n_left_out++;
}

static struct tpu_obstacle obstacle_on(enum tpu_obstacle_kind kind, uint32_t cube, uint16_t hosts)
{
	return (struct tpu_obstacle){
		.kind = kind,
		.first_host = cube * TPU_CUBE_HOSTS + __builtin_ctz(hosts),
		.n_hosts = __builtin_popcount(hosts),
	};
}

/* False if nothing but its jobs keeps the cube from the request. */
static bool find_fault(const struct inquiry *inquiry, uint32_t cube, struct tpu_obstacle *obstacle)
{
	const struct tpu_cube_state *state = &inquiry->board->cubes[cube];
	const struct tpu_query *query = &inquiry->query;
	uint16_t hosts = inquiry->scope[cube];
	uint16_t unfit =
		tpu_unfit_hosts(state, tpu_shape_hosts(query->shape, query->chips_per_host));

	if (hosts & ~state->working)
		*obstacle = obstacle_on(TPU_OBSTACLE_BROKEN, cube, hosts & ~state->working);
	else if (hosts & state->foreign)
		*obstacle = obstacle_on(TPU_OBSTACLE_FOREIGN, cube, hosts & state->foreign);
	else if (hosts & unfit)
		*obstacle = obstacle_on(TPU_OBSTACLE_UNFIT, cube, hosts & unfit);
	else if (state->degraded && query->healthy_only &&
		 tpu_shape_hosts(query->shape, query->chips_per_host) >= TPU_CUBE_HOSTS)
		*obstacle = obstacle_on(TPU_OBSTACLE_DEGRADED, cube, hosts);
	else if (state->spare && !query->may_use_spares)
		*obstacle = obstacle_on(TPU_OBSTACLE_SPARE, cube, hosts);
	else
		obstacle->n_hosts = 0;
	tpu_for_each_place(place, hosts & state->ending) {
		if (!obstacle->n_hosts &&
		    tpu_last_start(state, place, query->duration_s) < query->now) {
			*obstacle = obstacle_on(TPU_OBSTACLE_ENDING, cube, tpu_run_mask(place, 1));
			obstacle->until = state->end_time[place];
		}
	}
	return obstacle->n_hosts;
}

static void list_faults(const struct inquiry *inquiry)
{
	const struct tpu_pod *pod = inquiry->explanation->pod;
	struct tpu_obstacle obstacle;

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		if (!inquiry->scope[cube] || !find_fault(inquiry, cube, &obstacle))
			continue;
		/* Half the room is kept for the jobs. */
		if (inquiry->explanation->n_obstacles < TPU_MAX_OBSTACLES / 2)
			add_obstacle(inquiry->explanation, obstacle);
		else
			inquiry->explanation->n_left_out++;
	}
}

/* False if the host is free for this job. */
static bool find_holder(const struct inquiry *inquiry, uint32_t host, struct tpu_obstacle *holder)
{
	const struct tpu_cube_state *state = &inquiry->board->cubes[host / TPU_CUBE_HOSTS];
	const struct tpu_job_ids *job_ids = &inquiry->job_ids;
	uint32_t place = host % TPU_CUBE_HOSTS;

	*holder = (struct tpu_obstacle){ .kind = TPU_OBSTACLE_BUSY,
					 .first_host = host,
					 .n_hosts = 1 };
	if (tpu_cube_is_closed(state, &inquiry->query) &&
	    state->closure->until > state->release[TPU_CUBE_HOSTS + place]) {
		holder->kind = TPU_OBSTACLE_CLAIMED;
		holder->until = state->closure->until;
		holder->job_id = job_ids->of_allocation ? state->closure->job_id : 0;
	} else if (state->busy >> place & 1) {
		holder->until = state->release[TPU_CUBE_HOSTS + place];
		if (job_ids->of_allocation && state->allocation[place] != TPU_NO_ALLOCATION)
			holder->job_id =
				job_ids->of_allocation(state->allocation[place], job_ids->argument);
	} else if (state->claimed >> place & 1 &&
		   state->claim[place].job_id != inquiry->query.job_id) {
		holder->kind = TPU_OBSTACLE_CLAIMED;
		holder->until = state->claim[place].until;
		holder->job_id = job_ids->of_allocation ? state->claim[place].job_id : 0;
	}
	if (holder->until <= inquiry->query.now)
		return false;
	/* Their ends would also tell hidden jobs apart, and give away their sizes. */
	if (!job_ids->of_allocation) {
		holder->kind = TPU_OBSTACLE_BUSY;
		holder->until = TPU_FOREVER;
	}
	return true;
}

static int compare_holders(const void *left, const void *right)
{
	const struct tpu_obstacle *a = left;
	const struct tpu_obstacle *b = right;

	if (a->until != b->until)
		return a->until > b->until ? -1 : 1;
	if (a->job_id != b->job_id)
		return a->job_id < b->job_id ? -1 : 1;
	return (a->first_host > b->first_host) - (a->first_host < b->first_host);
}

/* holders has one entry per host; those of one job are merged. */
static void list_holders(const struct inquiry *inquiry, struct tpu_obstacle *holders,
			 size_t n_holders)
{
	qsort(holders, n_holders, sizeof(*holders), compare_holders);
	for (size_t first = 0, next = 0; first < n_holders; first = next) {
		while (next < n_holders && holders[next].job_id == holders[first].job_id &&
		       holders[next].until == holders[first].until)
			next++;
		holders[first].n_hosts = next - first;
		add_obstacle(inquiry->explanation, holders[first]);
	}
}

static const struct tpu_pod *pod_with_most_working_hosts(const struct inquiry *inquiry)
{
	const struct tpu_inventory *inventory = inquiry->board->inventory;
	const struct tpu_pod *best = NULL;
	uint32_t most = 0;

	for (const struct tpu_pod *pod = inventory->pods; pod < inventory->pods + inventory->n_pods;
	     pod++) {
		uint32_t n_hosts = 0;
		bool in_scope = false;

		for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes;
		     cube++) {
			n_hosts += __builtin_popcount(inquiry->query.allowed[cube]);
			in_scope |= inquiry->scope[cube] != 0;
		}
		if (in_scope && tpu_pod_offers(inventory, pod, &inquiry->query) &&
		    (!best || n_hosts > most)) {
			best = pod;
			most = n_hosts;
		}
	}
	return best;
}

/* Finds the pod and the obstacles. */
static void look_ahead(const struct inquiry *inquiry)
{
	const struct tpu_inventory *inventory = inquiry->board->inventory;
	struct tpu_explanation *explanation = inquiry->explanation;
	struct tpu_placement earliest;
	struct tpu_obstacle *holders;
	size_t n_holders = 0;
	size_t n_hosts;

	if (tpu_place(inquiry->board, &inquiry->query, &earliest) != TPU_OK) {
		explanation->pod = pod_with_most_working_hosts(inquiry);
		if (explanation->pod)
			list_faults(inquiry);
		return;
	}
	explanation->earliest_start = earliest.start;
	explanation->pod =
		&inventory->pods[inventory->cubes[earliest.hosts[0] / TPU_CUBE_HOSTS].pod];
	if (earliest.start > inquiry->query.now && earliest.hosts_per_slice >= TPU_CUBE_HOSTS)
		list_faults(inquiry);
	n_hosts = (size_t)earliest.n_slices * earliest.hosts_per_slice;
	holders = tpu_alloc(n_hosts, sizeof(*holders));
	for (size_t i = 0; i < n_hosts; i++) {
		uint32_t host = earliest.hosts[i];

		n_holders += find_holder(inquiry, host, &holders[n_holders]);
		explanation->paused |= inquiry->board->cubes[host / TPU_CUBE_HOSTS].paused >>
					       host % TPU_CUBE_HOSTS &
				       1;
	}
	list_holders(inquiry, holders, n_holders);
	free(holders);
}

/* Narrows usable to the pod when the request must be served by that one alone. */
static void count_what_is_free(const struct inquiry *inquiry, uint16_t *usable)
{
	const struct tpu_inventory *inventory = inquiry->board->inventory;
	const struct tpu_query *query = &inquiry->query;
	struct tpu_explanation *explanation = inquiry->explanation;
	const struct tpu_pod *pod = explanation->pod;
	uint32_t slice_hosts = tpu_shape_hosts(query->shape, query->chips_per_host);
	struct tpu_shape cube_shape = { 3, { TPU_CUBE_EDGE, TPU_CUBE_EDGE, TPU_CUBE_EDGE } };
	bool is_free = explanation->earliest_start == query->now;

	if (!is_free)
		explanation->would_start =
			tpu_nearest_shape(query->generation, tpu_shape_chips(query->shape) - 1,
					  false, (struct tpu_shape_test){ starts_now, inquiry });
	if (tpu_pod_is_optical(pod) && query->min_slices == 1)
		explanation->cubes_per_slice = slice_hosts / TPU_CUBE_HOSTS;
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		const struct tpu_cube_state *state = &inquiry->board->cubes[cube];
		const struct tpu_pod *its_pod = &inventory->pods[inventory->cubes[cube].pod];
		struct tpu_obstacle fault;

		if (explanation->cubes_per_slice ? its_pod != pod
						 : its_pod->generation != pod->generation)
			usable[cube] = 0;
		if (usable[cube] && !its_pod->n_fixed && !tpu_cube_is_closed(state, query) &&
		    (!find_fault(inquiry, cube, &fault) || fault.kind <= TPU_OBSTACLE_FOREIGN))
			explanation->n_idle_hosts += __builtin_popcount(
				usable[cube] & ~(state->busy | state->claimed | state->foreign));
	}
	explanation->n_free =
		explanation->cubes_per_slice
			? count_free(inquiry, cube_shape, 1, explanation->cubes_per_slice)
			: count_free(inquiry, query->shape, 1, query->min_slices);
	explanation->fragmented = !is_free && !explanation->paused && !query->required &&
				  explanation->n_idle_hosts >= slice_hosts * query->min_slices;
}

void tpu_explain(struct tpu_board *board, const struct tpu_query *query, struct tpu_job_ids job_ids,
		 struct tpu_explanation *explanation)
{
	uint16_t *usable = tpu_alloc(board->inventory->n_cubes + 1, sizeof(*usable));
	struct inquiry inquiry = { board, query->allowed, *query, job_ids, explanation };

	*explanation = (struct tpu_explanation){ .query = *query };
	for (uint32_t cube = 0; cube < board->inventory->n_cubes; cube++)
		usable[cube] = query->allowed[cube] & board->cubes[cube].working;
	inquiry.query.allowed = usable;
	inquiry.query.max_slices = query->required ? query->max_slices : query->min_slices;
	look_ahead(&inquiry);
	if (explanation->pod)
		count_what_is_free(&inquiry, usable);
	free(usable);
}
