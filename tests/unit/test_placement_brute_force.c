/* Holds placement against a planner that lists every legal slice, on seeded random clusters. */
#include "lib/base/random.h"
#include "tests/unit/cluster.h"

#define N_CASES 20000
#define N_CUBES 15
#define N_HOSTS (N_CUBES * TPU_CUBE_HOSTS)
#define N_ALLOCATIONS 64
#define MAX_OPTIONS 256
#define OUR_JOB 7
#define NONE INT64_MAX

/* Cubes 0-5 and 6-8 are optical pods, 9-12 a 2D pod, 13 and 14 fixed slices of 4 and 16 hosts. */
static struct cluster mixed_cluster(void)
{
	struct tpu_text text = { 0 };

	add_pod(&text, "tpu7x", 0, 6);
	add_pod(&text, "tpu7x", 6, 3);
	add_pod(&text, "v6e", 9, 4);
	tpu_text_printf(&text, "Pod=fixed Generation=tpu7x Fabric=static\n");
	for (int i = 0; i < 4; i++)
		tpu_text_printf(&text, "Slice=s%d Pod=fixed Topology=2x2x4 Nodes=h[%d-%d]\n", i,
				208 + 4 * i, 211 + 4 * i);
	tpu_text_printf(&text, "Slice=s4 Pod=fixed Topology=4x4x4 Nodes=h[224-239]\n");
	return cluster_of(&text);
}

struct hosts {
	uint16_t mask[N_CUBES];
};

/* The same facts as the board is given, host by host. */
struct world {
	struct tpu_query query;
	struct hosts allowed;
	struct hosts required;
	uint64_t costs[N_ALLOCATIONS];
	uint32_t allocation[N_HOSTS];
	time_t release[N_HOSTS];
	time_t claimed_until[N_HOSTS];
	time_t end_time[N_HOSTS];
	bool barred[N_HOSTS];
	struct hosts options[MAX_OPTIONS];
	size_t n_options;
};

static struct hosts run_of(uint32_t first, uint32_t n_hosts)
{
	struct hosts hosts = { 0 };

	for (uint32_t host = first; host < first + n_hosts; host++)
		tpu_hosts_add(hosts.mask, host);
	return hosts;
}

static void list_runs(struct world *world, uint32_t first_cube, uint32_t n_cubes, uint32_t size)
{
	for (uint32_t offset = 0; offset + size <= n_cubes * 16; offset += size)
		world->options[world->n_options++] = run_of(first_cube * 16 + offset, size);
}

static void list_cube_sets(struct world *world, uint32_t first_cube, uint32_t n_cubes,
			   uint32_t size)
{
	for (uint32_t set = 1; set < 1U << n_cubes; set++) {
		struct hosts hosts = { 0 };

		for (uint32_t cube = 0; cube < n_cubes; cube++)
			hosts.mask[first_cube + cube] = set >> cube & 1 ? 0xffff : 0;
		if ((uint32_t)__builtin_popcount(set) * 16 == size)
			world->options[world->n_options++] = hosts;
	}
}

static void list_legal_slices(struct world *world)
{
	uint32_t size = tpu_shape_chips(world->query.shape) / 4;

	if (world->query.shape.n_axes == 2) {
		list_runs(world, 9, 4, size);
	} else if (size < 16) {
		list_runs(world, 0, 9, size);
	} else {
		list_cube_sets(world, 0, 6, size);
		list_cube_sets(world, 6, 3, size);
	}
	if (world->query.shape.n_axes == 3 && (size == 4 || size == 16))
		list_runs(world, size == 4 ? 13 : 14, 1, size);
}

static bool chance(struct tpu_random *random, uint32_t percent)
{
	return tpu_random_below(random, 100) < percent;
}

static time_t soon(struct tpu_random *random)
{
	return NOW + 100 * (time_t)(1 + tpu_random_below(random, 8));
}

/* Few allocations for many hosts, so that they span cubes and tangle as multi-slice jobs do. */
static void add_load(struct world *world, struct tpu_board *board, struct tpu_random *random)
{
	uint32_t n_allocations = chance(random, 50) ? N_ALLOCATIONS : 8;
	uint32_t busy_percent = 40 + tpu_random_below(random, 65);
	time_t releases[N_ALLOCATIONS];

	for (uint32_t allocation = 0; allocation < N_ALLOCATIONS; allocation++) {
		releases[allocation] = soon(random);
		world->costs[allocation] =
			chance(random, 80) ? 1 + tpu_random_below(random, 50) : 0;
	}
	for (uint32_t host = 0, size; host < N_HOSTS; host += size) {
		uint32_t allocation = tpu_random_below(random, n_allocations);

		size = 16 >> tpu_random_below(random, 5);
		while (host % size)
			size /= 2;
		if (!chance(random, busy_percent))
			continue;
		tpu_board_occupy(board, host / 16, tpu_run_mask(host, size), allocation,
				 releases[allocation]);
		for (uint32_t i = host; i < host + size; i++) {
			world->allocation[i] = allocation;
			world->release[i] = releases[allocation];
		}
	}
}

static void add_obstacles(struct world *world, struct tpu_board *board, struct tpu_random *random)
{
	world->allowed = run_of(0, N_HOSTS);
	for (uint32_t i = tpu_random_below(random, 12); i; i--) {
		uint32_t host = tpu_random_below(random, N_HOSTS);
		uint16_t mask = tpu_run_mask(host, 1);
		struct tpu_claimant claim = { chance(random, 50) ? OUR_JOB : 8, soon(random) };

		switch (tpu_random_below(random, 4)) {
		case 0:
			world->allowed.mask[host / 16] &= ~mask;
			world->barred[host] = true;
			break;
		case 1:
			board->cubes[host / 16].foreign |= mask;
			world->barred[host] = true;
			break;
		case 2:
			if (!(board->cubes[host / 16].claimed & mask) && claim.job_id != OUR_JOB)
				world->claimed_until[host] = claim.until;
			tpu_board_claim(board, host / 16, mask, claim);
			break;
		default:
			if (!world->end_time[host])
				world->end_time[host] = claim.until + world->query.duration_s - 100;
			tpu_board_set_end_time(board, host / 16, mask, world->end_time[host]);
		}
	}
}

static void make_world(struct world *world, struct tpu_board *board, struct tpu_random *random)
{
	static const char *const shapes[] = {
		"2x2x1",  "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8",
		"4x4x12", "4x8x8", "2x2",   "4x8",   "8x16",  "16x16"
	};
	uint32_t shape = tpu_random_below(random, TPU_COUNT(shapes));
	struct tpu_query *query = &world->query;

	memset(world, 0, sizeof(*world));
	tpu_board_reset(board);
	*query = query_of(shape < 8 ? "tpu7x" : "v6e", shapes[shape]);
	query->job_id = OUR_JOB;
	query->allowed = world->allowed.mask;
	query->not_before = chance(random, 20) ? soon(random) : 0;
	query->not_after = chance(random, 30) ? soon(random) - 100 : 0;
	if (shape >= 2 && shape != 8 && chance(random, 30))
		query->min_slices = query->max_slices = 2;
	if (chance(random, 50)) {
		query->eviction_costs = world->costs;
		query->n_allocations = N_ALLOCATIONS;
	}
	for (uint32_t i = chance(random, 20) ? 1 + tpu_random_below(random, 2) : 0; i; i--) {
		tpu_hosts_add(world->required.mask, tpu_random_below(random, N_HOSTS));
		query->required = world->required.mask;
	}
	add_load(world, board, random);
	add_obstacles(world, board, random);
	list_legal_slices(world);
}

static time_t latest(time_t a, time_t b)
{
	return a > b ? a : b;
}

static time_t start_on(const struct world *world, const struct hosts *hosts)
{
	const struct tpu_query *query = &world->query;
	time_t start = latest(NOW, query->not_before);
	time_t limit = query->not_after ? query->not_after : NONE;

	for (uint32_t cube = 0; cube < N_CUBES; cube++) {
		if (world->required.mask[cube] & ~hosts->mask[cube])
			return NONE;
		tpu_for_each_place(place, hosts->mask[cube]) {
			uint32_t host = cube * 16 + place;

			if (world->barred[host])
				return NONE;
			if (!query->eviction_costs || !world->costs[world->allocation[host]])
				start = latest(start, world->release[host]);
			start = latest(start, world->claimed_until[host]);
			if (world->end_time[host] &&
			    world->end_time[host] - query->duration_s < limit)
				limit = world->end_time[host] - query->duration_s;
		}
	}
	return start <= limit ? start : NONE;
}

static uint64_t victims_on(const struct world *world, const struct hosts *hosts, time_t start)
{
	uint64_t victims = 0;

	for (uint32_t host = 0; host < N_HOSTS; host++) {
		if (tpu_hosts_contain(hosts->mask, host) && world->release[host] > start)
			victims |= 1ULL << world->allocation[host];
	}
	return victims;
}

static uint64_t cost_of(const struct world *world, uint64_t victims)
{
	uint64_t cost = 0;

	for (uint32_t allocation = 0; allocation < N_ALLOCATIONS; allocation++)
		cost += victims >> allocation & 1 ? world->costs[allocation] : 0;
	return cost;
}

/* False if they overlap. */
static bool join(struct hosts *hosts, const struct hosts *more)
{
	bool apart = true;

	for (uint32_t cube = 0; cube < N_CUBES; cube++) {
		apart &= !(hosts->mask[cube] & more->mask[cube]);
		hosts->mask[cube] |= more->mask[cube];
	}
	return apart;
}

struct plan {
	time_t start;
	uint64_t cost;
};

static struct plan plan_by_brute_force(const struct world *world)
{
	struct plan best = { NONE, 0 };

	for (size_t a = 0; a < world->n_options; a++) {
		for (size_t b = 0; b < (world->query.min_slices == 2 ? a : 1); b++) {
			struct hosts hosts = world->options[a];
			struct plan plan;

			if (world->query.min_slices == 2 && !join(&hosts, &world->options[b]))
				continue;
			plan.start = start_on(world, &hosts);
			if (plan.start == NONE || plan.start > best.start)
				continue;
			plan.cost = cost_of(world, victims_on(world, &hosts, plan.start));
			if (plan.start < best.start || plan.cost < best.cost)
				best = plan;
		}
	}
	return best;
}

static bool is_listed(const struct world *world, const struct hosts *hosts)
{
	for (size_t i = 0; i < world->n_options; i++) {
		if (memcmp(hosts, &world->options[i], sizeof(*hosts)) == 0)
			return true;
	}
	return false;
}

/* NULL if the placement is legal and as good as the plan. */
static const char *find_flaw(const struct world *world, const struct tpu_placement *placement,
			     struct plan plan)
{
	struct hosts all = { 0 };
	uint64_t victims = 0;

	for (uint32_t i = 0; i < placement->n_slices; i++) {
		struct hosts slice = { 0 };

		for (uint32_t j = 0; j < placement->hosts_per_slice; j++)
			tpu_hosts_add(slice.mask,
				      placement->hosts[i * placement->hosts_per_slice + j]);
		if (!is_listed(world, &slice) || !join(&all, &slice))
			return "the hosts are no legal slices";
	}
	for (uint32_t i = 0; i < placement->n_victims; i++)
		victims |= 1ULL << placement->victims[i];
	if (placement->n_slices != world->query.min_slices)
		return "the number of slices is wrong";
	if (placement->start != plan.start || start_on(world, &all) != plan.start)
		return "the start is not the earliest";
	if (victims != victims_on(world, &all, plan.start))
		return "the victims are not the jobs in the way";
	if (placement->n_slices == 1 && cost_of(world, victims) != plan.cost)
		return "the victims are not the cheapest";
	return NULL;
}

START_TEST(placement_is_legal_complete_earliest_and_cheapest)
{
	static struct world world;
	struct cluster cluster = mixed_cluster();
	int n_refused = 0;
	int n_later = 0;
	int n_evicting = 0;

	for (uint64_t seed = 0; seed < N_CASES; seed++) {
		struct tpu_random random = { seed };
		struct tpu_placement placement;
		const char *flaw = NULL;
		struct plan plan;

		make_world(&world, cluster.board, &random);
		plan = plan_by_brute_force(&world);
		if (tpu_place(cluster.board, &world.query, &placement) == TPU_OK)
			flaw = find_flaw(&world, &placement, plan);
		else if (plan.start != NONE)
			flaw = "a request that fits was refused";
		if (flaw)
			ck_abort_msg("seed %lu: %s", seed, flaw);
		n_refused += plan.start == NONE;
		n_later += plan.start != NONE && plan.start > NOW;
		n_evicting += plan.cost > 0;
	}
	/* The cases must really reach each kind of outcome. */
	ck_assert_int_gt(n_refused, N_CASES / 20);
	ck_assert_int_gt(n_later, N_CASES / 20);
	ck_assert_int_gt(n_evicting, N_CASES / 20);
	cluster_destroy(cluster);
}
END_TEST

TEST_SUITE("placement against brute force", placement_is_legal_complete_earliest_and_cheapest)
