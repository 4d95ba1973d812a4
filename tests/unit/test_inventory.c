#include "lib/base/timestamp.h"
#include "lib/model/inventory/hostlist.h"
#include "tests/unit/configs.h"

#define NEW_YEAR 1798761600 /* 2027-01-01T00:00:00Z */

START_TEST(cubes_gather_under_their_pod_in_the_order_of_the_file)
{
	struct tpu_config *config = parse_config(
		EXEC_FABRIC
		"Cube=b0 Pod=b Nodes=z[15,0-13],- Instances=vm[0-15] InstanceGroup=mig\n"
		"Cube=a0 Pod=a Nodes=y[0-15] EndTime=2027-01-01T01:00:00+01:00\n"
		"Pod=a Generation=v5p Spot=yes EndTime=2027-01-02T00:00Z MaxCubes=1\n"
		"Pod=b Generation=tpu7x Zone=own\n"
		"Cube=a1 Pod=a Nodes=x[0-15] InstanceGroup=mig\nZone=shared\n");
	const struct tpu_inventory *inventory = &config->inventory;
	const struct tpu_pod *a = tpu_inventory_pod(inventory, "a");
	const struct tpu_pod *b = tpu_inventory_pod(inventory, "b");

	ck_assert(a->first_cube == 0 && a->n_cubes == 2 && a->max_cubes == 1);
	ck_assert(b->first_cube == 2 && b->n_cubes == 1);
	ck_assert_str_eq(a->zone, "shared");
	ck_assert_str_eq(b->zone, "own");
	ck_assert_ptr_eq(tpu_inventory_cube(inventory, "a1"), &inventory->cubes[1]);
	ck_assert(inventory->cubes[1].spot && !inventory->cubes[2].spot);
	ck_assert_int_eq(inventory->cubes[0].end_time, NEW_YEAR);
	ck_assert_int_eq(inventory->cubes[1].end_time, NEW_YEAR + 86400);
	ck_assert_str_eq(inventory->cubes[0].instance_group, "a0");
	ck_assert_uint_eq(inventory->cubes[2].present, 0x7fff);
	ck_assert_uint_eq(tpu_inventory_host(inventory, "z15"), 32);
	ck_assert_uint_eq(tpu_inventory_host(inventory, "-"), TPU_NO_HOST);
	ck_assert_str_eq(inventory->hosts[32].instance, "vm0");
	ck_assert_str_eq(inventory->hosts[17].instance, "x1");
	tpu_config_destroy(config);
}

START_TEST(only_like_fixed_slices_share_a_cube)
{
	static const uint32_t first_hosts[] = { 0, 2, 16, 32, 48, 80 };
	struct tpu_config *config =
		parse_config("Fabric=static\nPod=p Generation=v5p\n"
			     "Slice=a Pod=p Topology=2x2x2 Nodes=a[0-1]\n"
			     "Slice=b Pod=p Topology=2x2x2 Nodes=b[0-1]\n"
			     "Slice=c Pod=p Topology=2x2x2 Nodes=c[0-1] Spot=yes\n"
			     "Slice=d Pod=p Topology=2x2x4 Nodes=d[0-3] Spot=yes\n"
			     "Slice=e Pod=p Topology=4x4x8 Nodes=e[0-31] Twisted=yes\n"
			     "Slice=f Pod=p Topology=2x2x1 Nodes=f\n");
	const struct tpu_inventory *inventory = &config->inventory;

	ck_assert_uint_eq(inventory->pods[0].n_fixed, TPU_COUNT(first_hosts));
	for (size_t i = 0; i < TPU_COUNT(first_hosts); i++) {
		const struct tpu_fixed_slice *slice = &inventory->fixed[i];

		ck_assert_uint_eq(slice->first_host, first_hosts[i]);
		ck_assert_ptr_eq(tpu_inventory_fixed_slice(inventory,
							   slice->first_host + slice->n_hosts - 1),
				 slice);
		ck_assert(slice->twisted == (i == 4));
	}
	ck_assert_ptr_null(tpu_inventory_fixed_slice(inventory, 4));
	tpu_config_destroy(config);
}

START_TEST(every_host_of_ten_full_pods_is_found_by_name)
{
	struct tpu_config *config = config_of_pods(10, 144, "");

	ck_assert_uint_eq(config->inventory.n_named_hosts, 23040);
	for (uint32_t id = 0; id < 23040; id++)
		if (tpu_inventory_host(&config->inventory, config->inventory.hosts[id].name) != id)
			ck_abort_msg("host %u is lost", id);
	ck_assert_uint_eq(config->inventory.pods[9].max_cubes, 144);
	tpu_config_destroy(config);
}

static const struct {
	const char *shape;
	const char *hosts;
	const char *refusal;
} slices[] = {
	{ "2x2x1", "t5", NULL },
	{ "2x2x4", "t[20-23]", NULL },
	{ "4x4x8", "t[32-47,0-15]", NULL },
	{ "8x16", "f[0-31]", NULL },
	{ "2x2x2", "s[0-1]", NULL },
	{ "2x2x1", "", "at least one host" },
	{ "2x2x1", "nobody", "not in tpuslice.conf" },
	{ "2x2x4", "t[0-1]", "has 4 hosts, not 2" },
	{ "2x2x4", "t[2-5]", "not an aligned run" },
	{ "2x2x2", "t[1,0]", "not an aligned run" },
	{ "4x4x4", "t[8-23]", "all of cube c0" },
	{ "4x4x8", "t[0-15,0-15]", "cube c0 twice" },
	{ "4x4x8", "t[0-15],f[0-15]", "different pods" },
	{ "4x4x12", "t[0-47]", "at most 2 cubes" },
	{ "8x16", "f[16-47]", "not an aligned run" },
	{ "2x2x1", "s0", "the rest of s, a fixed 2x2x2" },
	{ "4x4", "t[0-3]", "tpu7x" },
};

START_TEST(only_tree_nodes_whole_cubes_and_fixed_slices_are_legal)
{
	struct tpu_config *config = parse_config(
		EXEC_FABRIC "Pod=p Generation=tpu7x MaxCubes=2\nCube=c0 Pod=p Nodes=t[0-15]\n"
			    "Cube=c1 Pod=p Nodes=t[16-31]\nCube=c2 Pod=p Nodes=t[32-47]\n"
			    "Pod=flat Generation=v6e\nCube=f0 Pod=flat Nodes=f[0-15]\n"
			    "Cube=f1 Pod=flat Nodes=f[16-31]\nCube=f2 Pod=flat Nodes=f[32-47]\n"
			    "Pod=old Generation=v4 Fabric=static\nSlice=s Pod=old Topology=2x2x2 "
			    "Nodes=s[0-1]\n");

	for (size_t i = 0; i < TPU_COUNT(slices); i++) {
		struct tpu_error err = { .text = "" };
		struct tpu_names names;
		struct tpu_shape shape;
		uint32_t hosts[48];

		ck_assert_int_eq(tpu_shape_parse(slices[i].shape, &shape, NULL), TPU_OK);
		ck_assert_int_eq(tpu_hostlist_expand(slices[i].hosts, 48, &names, NULL), TPU_OK);
		for (size_t n = 0; n < names.count; n++)
			hosts[n] = tpu_inventory_host(&config->inventory, names.items[n]);
		ck_assert_msg(tpu_inventory_check_slice(&config->inventory, shape, hosts,
							names.count, &err) ==
				      (slices[i].refusal ? TPU_BAD_INPUT : TPU_OK),
			      "%s on %s: %s", slices[i].shape, slices[i].hosts, err.text);
		if (slices[i].refusal)
			assert_contains(err.text, slices[i].refusal);
		tpu_names_clear(&names);
	}
	tpu_config_destroy(config);
}

START_TEST(timestamps_are_read_in_any_zone_and_written_in_utc)
{
	static const char *const same[] = { "2027-01-01T00:00:00Z", "2027-01-01t00:00:00.123z",
					    "2026-12-31T16:00:00.000-08:00",
					    "2027-01-01 05:30+0530" };
	time_t when;

	for (size_t i = 0; i < TPU_COUNT(same); i++) {
		ck_assert_msg(tpu_timestamp_parse(same[i], &when), "%s", same[i]);
		ck_assert_int_eq(when, NEW_YEAR);
	}
	ck_assert(!tpu_timestamp_parse("2027-01-01", &when));
	ck_assert(!tpu_timestamp_parse("2027-01-01T00:00:00Zx", &when));
	ck_assert(strcmp(tpu_timestamp_format(NEW_YEAR).text, same[0]) == 0);
}

TEST_SUITE("inventory", cubes_gather_under_their_pod_in_the_order_of_the_file,
	   only_like_fixed_slices_share_a_cube, every_host_of_ten_full_pods_is_found_by_name,
	   only_tree_nodes_whole_cubes_and_fixed_slices_are_legal,
	   timestamps_are_read_in_any_zone_and_written_in_utc)
