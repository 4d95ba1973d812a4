#include "lib/client/snapshot/capacity.h"

#include <stdlib.h>
#include <string.h>

#include "lib/client/snapshot/partition.h"
#include "lib/policy/placement/place.h"

#define MAX_DOUBLINGS 16

struct survey {
	const struct tpu_snapshot *snapshot;
	const struct tpu_pod *pod;
	uint32_t horizon_s;
	uint16_t *present; /* masks that leave out every other pod */
	uint16_t *working;
};

static void list_fixed_shapes(const struct survey *survey, struct tpu_capacity *capacity)
{
	const struct tpu_fixed_slice *fixed = survey->snapshot->config->inventory.fixed;

	for (uint32_t i = 0; i < survey->pod->n_fixed; i++) {
		struct tpu_shape shape = fixed[survey->pod->first_fixed + i].shape;
		size_t known = 0;

		while (known < capacity->n_offers &&
		       !tpu_shape_equal(capacity->offers[known].shape, shape))
			known++;
		if (known == capacity->n_offers)
			capacity->offers[capacity->n_offers++].shape = shape;
	}
}

static void list_doubling_shapes(const struct tpu_pod *pod, struct tpu_capacity *capacity)
{
	uint32_t max_chips = pod->max_cubes * TPU_CUBE_HOSTS * TPU_HOST_CHIPS;
	struct tpu_shape last = { 0 };

	for (uint32_t n_chips = TPU_HOST_CHIPS; n_chips < 2 * max_chips; n_chips *= 2) {
		struct tpu_shape shape;

		if (tpu_shape_at_most(pod->generation, n_chips < max_chips ? n_chips : max_chips,
				      &shape) &&
		    !tpu_shape_equal(shape, last))
			capacity->offers[capacity->n_offers++].shape = last = shape;
	}
}

int tpu_offer_compare(const void *left, const void *right)
{
	struct tpu_shape a = ((const struct tpu_offer *)left)->shape;
	struct tpu_shape b = ((const struct tpu_offer *)right)->shape;
	int order = (int)tpu_shape_chips(a) - (int)tpu_shape_chips(b);

	return order ? order : (int)a.axis[2] - (int)b.axis[2];
}

static uint32_t count_slices(struct tpu_board *board, struct tpu_query query, time_t when)
{
	struct tpu_placement placement;

	query.not_before = query.not_after = when;
	return tpu_place(board, &query, &placement) == TPU_OK ? placement.n_slices : 0;
}

static void measure_offer(const struct survey *survey, struct tpu_offer *offer)
{
	struct tpu_board *board = survey->snapshot->board;
	time_t now = survey->snapshot->now;
	struct tpu_placement next;
	struct tpu_query query = {
		.generation = survey->pod->generation,
		.chips_per_host = survey->pod->chips_per_host,
		.shape = offer->shape,
		.min_slices = 1,
		.max_slices = survey->pod->n_cubes * TPU_CUBE_HOSTS,
		.allowed = survey->present,
		.geometry_only = true,
		.now = now,
		.duration_s = 1,
	};

	offer->n_total = count_slices(board, query, now);
	query.geometry_only = false;
	query.allowed = survey->working;
	query.healthy_only = survey->snapshot->config->default_health == TPU_HEALTH_HEALTHY;
	offer->n_now = count_slices(board, query, now);
	offer->n_soon = count_slices(board, query, now + survey->horizon_s);
	query.min_slices = query.max_slices = offer->n_now + 1;
	query.not_after = now + TPU_IN_SIGHT_S;
	if (tpu_place(board, &query, &next) == TPU_OK)
		offer->next_time = next.start;
}

static struct tpu_shape largest_free(const struct tpu_pod *pod, const struct tpu_capacity *capacity)
{
	struct tpu_shape largest = { 0 };

	for (size_t i = 0; i < capacity->n_offers; i++) {
		const struct tpu_offer *offer = &capacity->offers[i];
		uint32_t n_chips = tpu_shape_chips(offer->shape);

		if (!offer->n_now)
			continue;
		largest = offer->shape;
		/* Any number of cubes can be joined, not only the numbers that are listed. */
		if (tpu_pod_is_optical(pod) && n_chips == TPU_CUBE_HOSTS * TPU_HOST_CHIPS) {
			n_chips *= offer->n_now < pod->max_cubes ? offer->n_now : pod->max_cubes;
			tpu_shape_at_most(pod->generation, n_chips, &largest);
			break;
		}
	}
	return largest;
}

/* Counts the hosts of one cube or fixed slice. */
static void count_hosts(const struct tpu_snapshot *snapshot, uint32_t first_host, uint32_t n_hosts,
			struct tpu_capacity *capacity)
{
	struct tpu_partition whole = tpu_partition_of(snapshot, first_host, n_hosts);
	bool is_intact = whole.use == TPU_USE_FREE && tpu_health_is_usable(whole.health);

	for (uint32_t id = first_host; id < first_host + n_hosts; id++) {
		const struct tpu_host_view *host = &snapshot->hosts[id];

		if (!snapshot->config->inventory.hosts[id].name)
			continue;
		capacity->n_hosts++;
		/* A host that is draining is busy until its job ends. */
		if (!tpu_health_is_usable(host->health) &&
		    !(host->health == TPU_HEALTH_DRAINED && host->node->allocated)) {
			capacity->n_out++;
			continue;
		}
		capacity->n_by_use[host->use]++;
		capacity->n_stranded += host->use == TPU_USE_FREE && !is_intact;
	}
}

static void measure_pod(const struct survey *survey, struct tpu_capacity *capacity)
{
	const struct tpu_snapshot *snapshot = survey->snapshot;
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	const struct tpu_pod *pod = survey->pod;

	capacity->offers = tpu_alloc(pod->n_fixed + MAX_DOUBLINGS, sizeof(*capacity->offers));
	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		survey->present[cube] = inventory->cubes[cube].present;
		survey->working[cube] = snapshot->board->cubes[cube].working;
		capacity->n_degraded_cubes += snapshot->board->cubes[cube].degraded;
		if (!pod->n_fixed)
			count_hosts(snapshot, cube * TPU_CUBE_HOSTS, TPU_CUBE_HOSTS, capacity);
	}
	for (uint32_t i = pod->first_fixed; i < pod->first_fixed + pod->n_fixed; i++)
		count_hosts(snapshot, inventory->fixed[i].first_host, inventory->fixed[i].n_hosts,
			    capacity);
	if (pod->n_fixed)
		list_fixed_shapes(survey, capacity);
	else
		list_doubling_shapes(pod, capacity);
	qsort(capacity->offers, capacity->n_offers, sizeof(*capacity->offers), tpu_offer_compare);
	for (size_t i = 0; i < capacity->n_offers; i++)
		measure_offer(survey, &capacity->offers[i]);
	capacity->largest_free = largest_free(pod, capacity);
	memset(&survey->present[pod->first_cube], 0, pod->n_cubes * sizeof(*survey->present));
	memset(&survey->working[pod->first_cube], 0, pod->n_cubes * sizeof(*survey->working));
}

struct tpu_capacity *tpu_capacities_create(const struct tpu_snapshot *snapshot, uint32_t horizon_s)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_capacity *capacities = tpu_alloc(inventory->n_pods, sizeof(*capacities));
	struct survey survey = {
		.snapshot = snapshot,
		.horizon_s = horizon_s,
		.present = tpu_alloc(inventory->n_cubes, sizeof(*survey.present)),
		.working = tpu_alloc(inventory->n_cubes, sizeof(*survey.working)),
	};

	for (uint32_t i = 0; i < inventory->n_pods; i++) {
		survey.pod = &inventory->pods[i];
		measure_pod(&survey, &capacities[i]);
	}
	free(survey.present);
	free(survey.working);
	return capacities;
}

void tpu_capacities_destroy(struct tpu_capacity *capacities, size_t n_pods)
{
	for (size_t i = 0; capacities && i < n_pods; i++)
		free(capacities[i].offers);
	free(capacities);
}
