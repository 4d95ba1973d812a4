#include "lib/client/snapshot/capacity.h"
#include "lib/client/snapshot/partition.h"
#include "tests/unit/configs.h"

#define NOW 1000000
#define HORIZON_S 1800
#define MAX_JOBS 8

static struct tpu_snapshot snapshot;
static struct tpu_capacity *capacities;

static void start_idle(struct tpu_config *config)
{
	const struct tpu_inventory *inventory = &config->inventory;

	snapshot = (struct tpu_snapshot){
		.now = NOW,
		.config = config,
		.nodes = { calloc(inventory->n_named_hosts, sizeof(struct tpu_node)),
			   inventory->n_named_hosts },
		.jobs.items = calloc(MAX_JOBS, sizeof(struct tpu_job)),
	};
	for (size_t i = 0; i < snapshot.nodes.count; i++)
		snapshot.nodes.items[i] = (struct tpu_node){
			.name = strdup(inventory->hosts[inventory->hosts_by_name[i]].name),
			.reason = strdup(""),
			.usable = true,
		};
}

static struct tpu_node *node(const char *name)
{
	return (struct tpu_node *)tpu_nodes_find(&snapshot.nodes, name);
}

static void drain(const char *name)
{
	node(name)->usable = false;
	node(name)->drained = true;
}

static struct tpu_job *run_job(const char *hosts, time_t left_s)
{
	struct tpu_job *job = &snapshot.jobs.items[snapshot.jobs.count++];

	*job = (struct tpu_job){
		.id = snapshot.jobs.count,
		.state = TPU_JOB_RUNNING,
		.hosts = strdup(hosts),
		.end_time = NOW + left_s,
	};
	return job;
}

static void measure(void)
{
	tpu_snapshot_derive(&snapshot);
	capacities = tpu_capacities_create(&snapshot, HORIZON_S);
}

static void finish(void)
{
	tpu_capacities_destroy(capacities, snapshot.config->inventory.n_pods);
	tpu_snapshot_clear(&snapshot);
}

/* expected has "SHAPE total/now/soon+next" for each offer. */
static void assert_offers(uint32_t pod, const char *expected)
{
	struct tpu_text text = { 0 };

	for (size_t i = 0; i < capacities[pod].n_offers; i++) {
		const struct tpu_offer *offer = &capacities[pod].offers[i];

		tpu_text_printf(&text, "%s%s %u/%u/%u", i ? ", " : "",
				tpu_shape_name(offer->shape).text, offer->n_total, offer->n_now,
				offer->n_soon);
		if (offer->next_time)
			tpu_text_printf(&text, "+%ld", (long)(offer->next_time - NOW));
	}
	ck_assert_str_eq(tpu_text_peek(&text), expected);
	tpu_text_clear(&text);
}

START_TEST(free_slices_follow_jobs_and_drains_pod_by_pod)
{
	start_idle(config_of_pods(2, 3, ""));
	run_job("t[0-1]", 600);
	run_job("t[16-31]", 7200);
	drain("t47");
	measure();
	assert_offers(0, "2x2x1 48/29/31+600, 2x2x2 24/14/15+600, 2x2x4 12/6/7+600, "
			 "2x4x4 6/2/3+600, 4x4x4 3/0/1+600, 4x4x8 1/0/0+7200, 4x4x12 1/0/0");
	ck_assert(strcmp(tpu_shape_name(capacities[0].largest_free).text, "2x4x4") == 0);
	ck_assert_uint_eq(capacities[0].n_stranded, 29);
	ck_assert_uint_eq(capacities[0].n_by_use[TPU_USE_RUNNING], 18);
	ck_assert_uint_eq(capacities[0].n_out, 1);
	ck_assert(strcmp(tpu_shape_name(capacities[1].largest_free).text, "4x4x12") == 0);
	ck_assert_uint_eq(capacities[1].n_stranded, 0);
	finish();
}

START_TEST(hidden_jobs_foreign_slices_and_spares_are_not_offered)
{
	start_idle(config_of_pods(1, 6, "SpareCubes=1"));
	node("t0")->allocated = true;
	node("t16")->record.foreign = true;
	measure();
	ck_assert(snapshot.hosts[0].use == TPU_USE_RUNNING && !snapshot.hosts[0].job);
	ck_assert_uint_eq(capacities[0].n_by_use[TPU_USE_SPARE], 16);
	ck_assert_uint_eq(capacities[0].offers[0].n_soon, 96 - 16 - 2);
	ck_assert_int_eq(capacities[0].offers[0].next_time, 0);
	ck_assert(strcmp(tpu_shape_name(capacities[0].largest_free).text, "4x4x12") == 0);
	finish();
}

START_TEST(a_fixed_slice_with_a_drained_host_strands_the_rest)
{
	struct tpu_partition partitions[TPU_MAX_PARTITIONS];

	start_idle(parse_config("Fabric=static\nPod=p Generation=v6e\n"
				"Slice=a Pod=p Topology=8x16 Nodes=a[0-31]\n"
				"Slice=b Pod=p Topology=4x4 Nodes=b[0-3]\n"
				"Slice=c Pod=p Topology=4x4 Nodes=c[0-3]\n"));
	drain("a20");
	measure();
	assert_offers(0, "4x4 2/2/2, 8x16 1/0/0");
	ck_assert_uint_eq(capacities[0].n_stranded, 31);
	ck_assert_uint_eq(tpu_cube_partitions(&snapshot, 0, partitions), 1);
	ck_assert_int_eq(partitions[0].health, TPU_HEALTH_DRAINED);
	ck_assert_uint_eq(tpu_cube_partitions(&snapshot, 2, partitions), 2);
	finish();
}

START_TEST(a_partition_has_the_worst_health_and_the_common_use_of_its_hosts)
{
	struct tpu_partition partitions[TPU_MAX_PARTITIONS];
	const struct tpu_partition *tree = partitions;
	struct tpu_job *leaving;

	start_idle(config_of_pods(1, 2, ""));
	run_job("t[0-3]", 60)->configuring = true;
	leaving = run_job("t[0-7]", 0);
	leaving->state = TPU_JOB_COMPLETED;
	leaving->completing = true;
	drain("t15");
	node("t16")->record.degraded = true;
	node("t16")->record.warm.until = NOW + 1;
	node("t17")->record.warm.until = NOW;
	measure();
	ck_assert_uint_eq(tpu_cube_partitions(&snapshot, 0, partitions), 31);
	ck_assert(tree[0].health == TPU_HEALTH_DRAINED && tree[0].use == TPU_USE_MIXED);
	ck_assert(tree[1].health == TPU_HEALTH_GOOD && tree[1].use == TPU_USE_MIXED &&
		  !tree[1].job);
	ck_assert(tree[2].health == TPU_HEALTH_DRAINED && tree[2].use == TPU_USE_FREE);
	ck_assert(tree[3].use == TPU_USE_FORMING && tree[3].job->id == 1);
	ck_assert(tree[4].use == TPU_USE_RELEASING && tree[4].job == leaving);
	tpu_cube_partitions(&snapshot, 1, partitions);
	ck_assert(tree[0].health == TPU_HEALTH_REROUTED && tree[1].health == TPU_HEALTH_GOOD);
	ck_assert(tree[15].warm && !tree[16].warm && !tree[7].warm);
	finish();
}

TEST_SUITE("snapshot", free_slices_follow_jobs_and_drains_pod_by_pod,
	   hidden_jobs_foreign_slices_and_spares_are_not_offered,
	   a_fixed_slice_with_a_drained_host_strands_the_rest,
	   a_partition_has_the_worst_health_and_the_common_use_of_its_hosts)
