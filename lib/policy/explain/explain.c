#include "lib/policy/explain/explain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/policy/placement/nearest.h"

struct inquiry {
	struct tpu_board *board;
	const uint16_t *scope;
	struct tpu_query query; /* on the working hosts of the scope */
	struct tpu_job_ids job_ids;
	struct tpu_explanation *explanation;
	const struct tpu_circumstances *circumstances;
};

#define MINUTE_S 60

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

/* A change that is being tried. */
struct trial {
	const struct inquiry *inquiry;
	time_t duration_s;
};

static bool starts_now(struct tpu_shape shape, const void *argument)
{
	const struct trial *trial = argument;
	const struct inquiry *inquiry = trial->inquiry;
	struct tpu_query query = inquiry->query;
	struct tpu_placement placement;

	query.duration_s = trial->duration_s + inquiry->circumstances->margin_s;
	query.not_after = query.now;
	return tpu_place_around(inquiry->board, &inquiry->circumstances->calendar, &query, &shape,
				1, &placement) == TPU_OK;
}

static struct tpu_shape largest_smaller_shape(const struct inquiry *inquiry, time_t duration_s)
{
	return tpu_nearest_shape(
		inquiry->query.generation, tpu_shape_chips(inquiry->query.shape) - 1, false,
		(struct tpu_shape_test){ starts_now, &(struct trial){ inquiry, duration_s } });
}

/* 0 if no limit is short enough. */
static uint32_t longest_minutes(const struct inquiry *inquiry, struct tpu_shape shape)
{
	time_t fits = MAX(inquiry->circumstances->least_minutes, 1);
	time_t too_long = inquiry->query.duration_s / MINUTE_S;

	if (fits >= too_long || !starts_now(shape, &(struct trial){ inquiry, fits * MINUTE_S }))
		return 0;
	while (too_long - fits > 1) {
		time_t middle = (fits + too_long) / 2;

		if (starts_now(shape, &(struct trial){ inquiry, middle * MINUTE_S }))
			fits = middle;
		else
			too_long = middle;
	}
	return (uint32_t)fits;
}

static void find_ways_in(const struct inquiry *inquiry)
{
	struct tpu_explanation *explanation = inquiry->explanation;
	struct tpu_way_in *shorter = &explanation->shorter;

	explanation->would_start = largest_smaller_shape(inquiry, inquiry->query.duration_s);
	shorter->minutes = longest_minutes(inquiry, inquiry->query.shape);
	if (shorter->minutes || explanation->would_start.n_axes)
		return;
	shorter->shape = largest_smaller_shape(
		inquiry, (time_t)MAX(inquiry->circumstances->least_minutes, 1) * MINUTE_S);
	if (shorter->shape.n_axes)
		shorter->minutes = longest_minutes(inquiry, shorter->shape);
}

static struct tpu_name job_name(const struct inquiry *inquiry, uint32_t job_id)
{
	struct tpu_name name = { "" };

	if (job_id && inquiry->job_ids.name)
		return inquiry->job_ids.name(job_id, inquiry->job_ids.argument);
	if (job_id)
		snprintf(name.text, sizeof(name.text), "%u", job_id);
	return name;
}

static void add_obstacle(struct tpu_explanation *explanation, struct tpu_obstacle obstacle)
{
	if (explanation->n_obstacles < TPU_MAX_OBSTACLES)
		explanation->obstacles[explanation->n_obstacles++] = obstacle;
	else
		explanation->n_left_out++;
}

/* Half the room is kept for the running jobs. */
static void add_early_obstacle(struct tpu_explanation *explanation, struct tpu_obstacle obstacle)
{
	if (explanation->n_obstacles < TPU_MAX_OBSTACLES / 2)
		add_obstacle(explanation, obstacle);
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
		if (inquiry->scope[cube] && find_fault(inquiry, cube, &obstacle))
			add_early_obstacle(inquiry->explanation, obstacle);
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
		holders[first].name = job_name(inquiry, holders[first].job_id);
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

static struct tpu_obstacle obstacle_of_booking(const struct inquiry *inquiry,
					       const struct tpu_booking *booking,
					       const uint16_t *wanted)
{
	struct tpu_obstacle obstacle = {
		.kind = booking->reservation ? TPU_OBSTACLE_RESERVED : TPU_OBSTACLE_PLANNED,
	};

	for (uint32_t i = 0; i < booking->n_cubes; i++) {
		struct tpu_booked_cube booked = booking->cubes[i];
		uint16_t shared = booked.hosts & wanted[booked.cube];

		if (shared && !obstacle.n_hosts)
			obstacle.first_host = booked.cube * TPU_CUBE_HOSTS + __builtin_ctz(shared);
		obstacle.n_hosts += __builtin_popcount(shared);
	}
	if (booking->reservation ? inquiry->circumstances->hides_reservations
				 : !inquiry->job_ids.of_allocation)
		return obstacle;
	obstacle.job_id = booking->job_id;
	obstacle.from = booking->from;
	obstacle.until = booking->until;
	obstacle.name = job_name(inquiry, booking->job_id);
	if (booking->reservation)
		tpu_copy(obstacle.name.text, sizeof(obstacle.name.text), booking->reservation);
	tpu_make_printable(obstacle.name.text);
	return obstacle;
}

/* The bookings on the hosts that the job could have at that time but for them. */
static void list_bookings(const struct inquiry *inquiry, time_t start)
{
	const struct tpu_calendar *calendar = &inquiry->circumstances->calendar;
	uint16_t *wanted = tpu_alloc(inquiry->board->inventory->n_cubes, sizeof(*wanted));
	struct tpu_query query = inquiry->query;
	struct tpu_placement all;
	uint32_t last_told = UINT32_MAX;

	query.not_before = query.not_after = start;
	query.max_slices = UINT16_MAX;
	if (tpu_place(inquiry->board, &query, &all) == TPU_OK)
		for (size_t i = 0; i < (size_t)all.n_slices * all.hosts_per_slice; i++)
			tpu_hosts_add(wanted, all.hosts[i]);
	for (size_t i = 0; i < calendar->count; i++) {
		struct tpu_obstacle obstacle;

		if (!tpu_booking_binds(calendar, &calendar->bookings[i], start, query.duration_s))
			continue;
		obstacle = obstacle_of_booking(inquiry, &calendar->bookings[i], wanted);
		/* An array's tasks are told of once, and so is all hidden work. */
		if (!obstacle.n_hosts ||
		    (obstacle.kind == TPU_OBSTACLE_PLANNED && obstacle.job_id == last_told))
			continue;
		if (obstacle.kind == TPU_OBSTACLE_PLANNED)
			last_told = obstacle.job_id;
		add_early_obstacle(inquiry->explanation, obstacle);
	}
	free(wanted);
}

static void list_jobs_on(const struct inquiry *inquiry, const struct tpu_placement *slices)
{
	size_t n_hosts = (size_t)slices->n_slices * slices->hosts_per_slice;
	struct tpu_obstacle *holders = tpu_alloc(n_hosts, sizeof(*holders));
	size_t n_holders = 0;

	for (size_t i = 0; i < n_hosts; i++) {
		uint32_t host = slices->hosts[i];

		n_holders += find_holder(inquiry, host, &holders[n_holders]);
		inquiry->explanation->paused |=
			inquiry->board->cubes[host / TPU_CUBE_HOSTS].paused >>
				host % TPU_CUBE_HOSTS &
			1;
	}
	list_holders(inquiry, holders, n_holders);
	free(holders);
}

/* When the job could start, by the calendar's first bookings; 0 for never. */
static time_t start_around(const struct inquiry *inquiry, size_t n_bookings,
			   struct tpu_placement *placement)
{
	struct tpu_calendar calendar = inquiry->circumstances->calendar;

	calendar.count = n_bookings;
	return tpu_place_around(inquiry->board, &calendar, &inquiry->query, &inquiry->query.shape,
				1, placement) == TPU_OK
		       ? placement->start
		       : 0;
}

/* Finds the pod and the obstacles. */
static void look_ahead(const struct inquiry *inquiry)
{
	const struct tpu_inventory *inventory = inquiry->board->inventory;
	const struct tpu_calendar *calendar = &inquiry->circumstances->calendar;
	struct tpu_explanation *explanation = inquiry->explanation;
	struct tpu_placement slices;
	size_t n_reservations = 0;
	time_t unbooked = start_around(inquiry, 0, &slices);
	time_t planned;

	/* If only bookings keep it out, the hosts are together. */
	explanation->fragmented = unbooked != inquiry->query.now;
	if (!unbooked) {
		explanation->pod = pod_with_most_working_hosts(inquiry);
		if (explanation->pod)
			list_faults(inquiry);
		return;
	}
	while (n_reservations < calendar->count && calendar->bookings[n_reservations].reservation)
		n_reservations++;
	explanation->pod = tpu_inventory_pod_of(inventory, slices.hosts[0]);
	explanation->earliest_start = start_around(inquiry, n_reservations, &slices);
	planned = start_around(inquiry, calendar->count, &slices);
	explanation->is_next = planned == inquiry->query.now;
	if (planned != unbooked)
		list_bookings(inquiry, unbooked);
	/* The running jobs that matter are those on the hosts that it is going to get. */
	start_around(inquiry, planned ? calendar->count : 0, &slices);
	if (!explanation->is_next && slices.hosts_per_slice >= TPU_CUBE_HOSTS)
		list_faults(inquiry);
	list_jobs_on(inquiry, &slices);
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

	tpu_calendar_withhold(&inquiry->circumstances->calendar, query->now, query->duration_s,
			      usable);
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
	explanation->fragmented &= !explanation->paused && !query->required &&
				   explanation->n_idle_hosts >= slice_hosts * query->min_slices;
}

void tpu_explain(struct tpu_board *board, const struct tpu_query *query,
		 const struct tpu_circumstances *circumstances, struct tpu_explanation *explanation)
{
	uint16_t *usable = tpu_alloc(board->inventory->n_cubes + 1, sizeof(*usable));
	struct inquiry inquiry = { board,       query->allowed, *query, circumstances->job_ids,
				   explanation, circumstances };

	*explanation = (struct tpu_explanation){ .query = *query };
	for (uint32_t cube = 0; cube < board->inventory->n_cubes; cube++)
		usable[cube] = query->allowed[cube] & board->cubes[cube].working;
	inquiry.query.allowed = usable;
	inquiry.query.max_slices = query->required ? query->max_slices : query->min_slices;
	look_ahead(&inquiry);
	if (explanation->pod && !explanation->is_next && !circumstances->is_incomplete)
		find_ways_in(&inquiry);
	if (explanation->pod)
		count_what_is_free(&inquiry, usable);
	else
		explanation->fragmented = false;
	free(usable);
}
