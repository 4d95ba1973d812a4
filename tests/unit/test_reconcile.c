#include "lib/reconcile/match.h"
#include "tests/unit/cluster.h"

static struct tpu_grant grant_of(const char *shape, struct tpu_granted_slice *slices,
				 uint32_t count)
{
	return (struct tpu_grant){ .shape = query_of("tpu7x", shape).shape, count, slices };
}

START_TEST(a_grant_resolves_to_ids_and_cubes)
{
	struct cluster cluster = cluster_of_cubes(3);
	const struct tpu_inventory *inventory = &cluster.config->inventory;
	struct tpu_granted_slice slices[] = { { { "a" }, "p0", "c0", .hosts = "h[2-3]" },
					      { { "b" }, "p0", "c2", .hosts = "h[32-33]" } };
	struct tpu_grant grant = grant_of("2x2x2", slices, 2);
	struct tpu_granted granted;
	struct tpu_error err;

	ck_assert_int_eq(tpu_granted_resolve(inventory, &grant, &granted, &err), TPU_OK);
	ck_assert(granted.n_hosts == 4 && granted.slices[1].hosts[1] == 33);
	ck_assert(granted.n_cubes == 2 && granted.cubes[0] == 0 && granted.cubes[1] == 2);
	ck_assert_str_eq(granted.slices[1].owner, "b");
	ck_assert_int_eq(tpu_granted_check_allocation(inventory, &granted, "h[32-33,2-3]", &err),
			 TPU_OK);
	ck_assert_int_eq(tpu_granted_check_allocation(inventory, &granted, "h[2-3,32]", &err),
			 TPU_BAD_INPUT);
	ck_assert_int_eq(tpu_granted_check_allocation(inventory, &granted, "h[2-3,32,34]", &err),
			 TPU_BAD_INPUT);
	tpu_granted_clear(&granted);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(a_grant_that_is_no_legal_slice_is_refused)
{
	char *hosts[] = { "h[1-2]", "h0", "h[0-3]", "h[0,16]", "x[0-1]", "h[0-" };
	struct cluster cluster = cluster_of_cubes(2);

	for (size_t i = 0; i < TPU_COUNT(hosts); i++) {
		struct tpu_granted_slice slice = { { "a" }, "p0", "c0", .hosts = hosts[i] };
		struct tpu_grant grant = grant_of("2x2x2", &slice, 1);
		struct tpu_granted granted;
		struct tpu_error err;

		ck_assert_msg(tpu_granted_resolve(&cluster.config->inventory, &grant, &granted,
						  &err) == TPU_BAD_INPUT,
			      "%s", hosts[i]);
		tpu_granted_clear(&granted);
	}
	cluster_destroy(cluster);
}
END_TEST

START_TEST(only_an_own_slice_that_no_job_has_is_an_orphan)
{
	struct cluster cluster = cluster_of_cubes(1);
	struct tpu_site site = { .controller.cluster = "lab", .config = cluster.config };
	struct tpu_granted_slice granted = { .name = tpu_owner_format(
						     "lab", (struct tpu_owner){ .job_id = 7 }) };
	struct tpu_job job = { .id = 7,
			       .state = TPU_JOB_RUNNING,
			       .has_record = true,
			       .record.grant = grant_of("2x2x1", &granted, 1) };
	struct tpu_jobs jobs = { &job, .count = 1 };
	struct tpu_slice slice = { .hosts = &(uint32_t){ 0 }, .n_hosts = 1 };

	tpu_copy(slice.owner, sizeof(slice.owner), granted.name.text);
	ck_assert(!tpu_slice_is_orphan(&site, &jobs, &slice));
	job.state = TPU_JOB_COMPLETED;
	ck_assert(tpu_slice_is_orphan(&site, &jobs, &slice));
	job.completing = true;
	ck_assert(!tpu_slice_is_orphan(&site, &jobs, &slice));

	granted.name =
		tpu_owner_format("lab", (struct tpu_owner){ .job_id = 7, .restart_count = 1 });
	ck_assert(tpu_slice_is_orphan(&site, &jobs, &slice));
	job.has_record = false;
	job.record.grant.n_slices = 0;
	ck_assert(!tpu_slice_is_orphan(&site, &jobs, &slice));

	jobs.count = 0;
	tpu_copy(slice.owner, sizeof(slice.owner),
		 tpu_owner_format("another", (struct tpu_owner){ .job_id = 7 }).text);
	ck_assert(!tpu_slice_is_orphan(&site, &jobs, &slice));
	cluster_destroy(cluster);
}
END_TEST

TEST_SUITE("reconcile", a_grant_resolves_to_ids_and_cubes,
	   a_grant_that_is_no_legal_slice_is_refused,
	   only_an_own_slice_that_no_job_has_is_an_orphan)
