#include "lib/policy/taskenv/taskenv.h"
#include "tests/unit/suite.h"

struct scene {
	const char *request;
	const char *slices[3]; /* the hosts of each */
	struct tpu_task task;
	uint32_t chips_per_host; /* 4 unless given */
	bool twisted;
};

static struct tpu_variables variables;
static struct tpu_error err;

static enum tpu_status play(struct scene scene)
{
	struct tpu_granted_slice slices[TPU_COUNT(scene.slices)];
	struct tpu_job_record record = {
		.chips_per_host = scene.chips_per_host ? scene.chips_per_host : TPU_HOST_CHIPS,
		.grant.slices = slices,
	};
	enum tpu_status status;
	struct tpu_position position;
	bool found;

	ck_assert(!tpu_request_parse(&record.request, scene.request, &found, NULL));
	ck_assert(!tpu_request_shape(&record.request, &record.grant.shape, NULL));
	for (size_t i = 0; i < TPU_COUNT(slices) && scene.slices[i]; i++, record.grant.n_slices++)
		slices[i] = (struct tpu_granted_slice){ .name.text = { 'a' + i },
							.hosts = (char *)scene.slices[i],
							.twisted = scene.twisted };
	tpu_variables_clear(&variables);
	status = tpu_position_find(&record, &scene.task, &position, &err);
	if (!status)
		status = tpu_taskenv_build(&record, &position, &variables, &err);
	tpu_position_clear(&position);
	return status;
}

/* "-" for a variable that is removed, "?" for one that is left alone. */
static const char *value_of(const char *name)
{
	for (size_t i = 0; i < variables.count; i++) {
		if (strcmp(variables.items[i].name, name) == 0)
			return variables.items[i].value ? variables.items[i].value : "-";
	}
	return "?";
}

/* settings is "NAME=value ...". */
static void expect(struct scene scene, const char *settings)
{
	char *words = strdup(settings);

	ck_assert_msg(!play(scene), "%s", err.text);
	for (char *rest = words; rest;) {
		char *value = strsep(&rest, " ");
		const char *name = strsep(&value, "=");

		ck_assert_msg(strcmp(value_of(name), value) == 0, "%s: %s is %s, not %s",
			      scene.request, name, value_of(name), value);
	}
	free(words);
}

static void expect_refusal(struct scene scene, enum tpu_status status, const char *words)
{
	ck_assert_int_eq(play(scene), status);
	assert_contains(err.text, words);
}

#define WHOLE(request, hosts, counts, host, rank)                                                  \
	((struct scene){ (request), { (hosts) }, .task = { (hosts), (counts), (host), (rank) } })

START_TEST(geometry_follows_the_published_examples)
{
	expect(WHOLE("tpu-type=v5p-2x2x1", "h0", "1", "h0", 0),
	       "TPU_ACCELERATOR_TYPE=v5p-8 TPU_HOST_BOUNDS=1,1,1 TPU_WORKER_HOSTNAMES=localhost "
	       "TPU_CHIPS_PER_HOST_BOUNDS=2,2,1 ENABLE_ICI_RESILIENCY=? TPU_PROCESS_ADDRESSES=- "
	       "TPU_SKIP_MDS_QUERY=true TPU_TOPOLOGY_ALT=false");
	expect(WHOLE("tpu-type=tpu7x-2x2x4", "a,b,c,d", "1(x4)", "c", 0),
	       "TPU_HOST_BOUNDS=1,1,4 TPU_TOPOLOGY_WRAP=false,false,false TPU_WORKER_ID=2 "
	       "TPU_WORKER_HOSTNAMES=a,b,c,d TPU_PROCESS_ADDRESSES=a:8471,b:8471,c:8471,d:8471 "
	       "TPU_PROCESS_PORT=8471 TPU_VISIBLE_CHIPS=-");
	expect(WHOLE("tpu-type=v5p-2x4x4", "h[0-7]", "1(x8)", "h0", 0),
	       "TPU_HOST_BOUNDS=1,2,4 TPU_TOPOLOGY_WRAP=false,false,false");
	expect(WHOLE("tpu-type=v5p-1024", "h[0-127]", "1(x128)", "h127", 0),
	       "TPU_TOPOLOGY=8x8x8 TPU_HOST_BOUNDS=4,4,8 TPU_TOPOLOGY_WRAP=true,true,true "
	       "ENABLE_ICI_RESILIENCY=true TPU_WORKER_ID=127 HOST_BOUNDS=4,4,8");
	expect(WHOLE("tpu-type=tpu7x-4x4x4", "h[0-15]", "1(x16)", "h0", 0),
	       "ENABLE_ICI_RESILIENCY=true TPU_RUNTIME_METRICS_PORTS=8431,8432,8433,8434");
	expect(WHOLE("tpu-type=v6e-128", "h[0-31]", "1(x32)", "h0", 0),
	       "TPU_TOPOLOGY=8x16 TPU_HOST_BOUNDS=4,8,1 TPU_TOPOLOGY_WRAP=false,true,false");
	expect(WHOLE("tpu-type=v3-16x32", "h[0-127]", "1(x128)", "h0", 0),
	       "TPU_TOPOLOGY_WRAP=false,true,false");
	expect((struct scene){ "tpu-type=v4-4x4x8",
			       { "h[0-31]" },
			       { "h[0-31]", "1(x32)", "h0", 0 },
			       .twisted = true },
	       "TPU_TOPOLOGY_ALT=true");
}
END_TEST

START_TEST(worker_ids_follow_the_grant_not_the_alphabet)
{
	expect((struct scene){ "tpu-type=v5p-2x2x2",
			       { "z,a" },
			       .task = { "a,z", "1(x2)", "a", 0 } },
	       "TPU_WORKER_HOSTNAMES=z,a TPU_WORKER_ID=1");
}
END_TEST

START_TEST(tasks_of_one_host_share_out_its_chips)
{
	expect(WHOLE("tpu-type=v5p-2x2x2", "a,b", "2(x2)", "b", 1),
	       "TPU_VISIBLE_CHIPS=2,3 TPU_CHIPS_PER_PROCESS_BOUNDS=1,2,1 TPU_PROCESS_BOUNDS=2,1,2 "
	       "CLOUD_TPU_TASK_ID=3 TPU_PROCESS_PORT=8472 "
	       "TPU_PROCESS_ADDRESSES=a:8471,a:8472,b:8471,b:8472");
	expect(WHOLE("tpu-type=v5p-2x2x2", "a,b", "4,4", "a", 2),
	       "TPU_VISIBLE_CHIPS=2 TPU_CHIPS_PER_PROCESS_BOUNDS=1,1,1 TPU_PROCESS_BOUNDS=2,2,2");
	expect(WHOLE("tpu-type=tpu7x-2x2x2", "a,b", "8(x2)", "b", 5),
	       "TPU_VISIBLE_CHIPS=5 TPU_PROCESS_BOUNDS=2,2,2,2 CLOUD_TPU_TASK_ID=13 "
	       "TPU_RUNTIME_METRICS_PORTS=8431,8432,8433,8434,8435,8436,8437,8438");
	expect(
		(struct scene){
			"tpu-type=v6e-8", { "a" }, { "a", "2", "a", 1 }, .chips_per_host = 8 },
		"TPU_CHIPS_PER_HOST_BOUNDS=2,4,1 TPU_HOST_BOUNDS=1,1,1 TPU_VISIBLE_CHIPS=4,5,6,7 "
		"TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1 TPU_PROCESS_BOUNDS=1,2,1");
	expect_refusal(WHOLE("tpu-type=v5p-2x2x2", "a,b", "3(x2)", "a", 0), TPU_NEVER_FITS,
		       "3 tasks cannot share a host's 4 chips; use --ntasks-per-node=1, 2 or 4");
	expect_refusal(WHOLE("tpu-type=v5p-2x2x2", "a,b", "8(x2)", "a", 0), TPU_NEVER_FITS,
		       "8 tasks");
	expect_refusal(WHOLE("tpu-type=v5p-2x2x2", "a,b", "2,1", "b", 0), TPU_NEVER_FITS,
		       "same number of tasks");
	expect_refusal(
		(struct scene){
			"tpu-type=tpu7x-16", { "a" }, { "a", "16", "a", 0 }, .chips_per_host = 8 },
		TPU_NEVER_FITS, "use --ntasks-per-node=1, 2, 4 or 8");
}
END_TEST

START_TEST(slices_are_numbered_within_the_step)
{
	struct scene scene = { "tpu-type=v5p-2x2x2 tpu-slices=2-3",
			       { "h[5,4]", "h[0-1]", "h[2-3]" },
			       .task = { "h[0-5],cpu0", "1(x6),3", "h3", 0 } };

	expect(scene,
	       "MEGASCALE_NUM_SLICES=3 MEGASCALE_SLICE_ID=2 MEGASCALE_COORDINATOR_ADDRESS=h5 "
	       "MEGASCALE_PORT=8080 TPU_WORKER_ID=1 TPU_WORKER_HOSTNAMES=h2,h3 "
	       "TPUSLICE_NAME=c TPUSLICE_REQUESTED_SLICES=2-3");
	scene.task = (struct tpu_task){ "h[0-3]", "2(x4)", "h3", 1 };
	expect(scene, "MEGASCALE_NUM_SLICES=2 MEGASCALE_SLICE_ID=1 MEGASCALE_PORT=8081 "
		      "MEGASCALE_COORDINATOR_ADDRESS=h0:8080");
	scene.task = (struct tpu_task){ "h[2-3]", "1(x2)", "h3", 0 };
	expect(scene, "MEGASCALE_NUM_SLICES=1 MEGASCALE_SLICE_ID=0 MEGASCALE_COORDINATOR_ADDRESS= "
		      "MEGASCALE_PORT=- TPU_TOPOLOGY=2x2x2");
	scene.task = (struct tpu_task){ "h[1-3]", "1(x3)", "h3", 0 };
	expect(scene, "MEGASCALE_NUM_SLICES=1 TPU_TOPOLOGY=2x2x1 TPU_ACCELERATOR_TYPE=v5p-8 "
		      "TPU_WORKER_ID=0 TPU_WORKER_HOSTNAMES=localhost");
}
END_TEST

START_TEST(each_framework_gets_its_own)
{
	expect(WHOLE("tpu-type=tpu7x-16 tpu-framework=torch-xla", "a,b", "1(x2)", "a", 0),
	       "PJRT_DEVICE=TPU TPU_PROCESS_ADDRESSES=- TPU_WORKER_HOSTNAMES=a,b");
	expect(WHOLE("tpu-type=tpu7x-16 tpu-framework=pathways", "a,b", "1(x2)", "b", 0),
	       "XCLOUD_ENVIRONMENT=GCP MEGASCALE_COORDINATOR_ADDRESS=a PJRT_DEVICE=?");
	expect(WHOLE("tpu-type=tpu7x-16 tpu-framework=none", "a,b", "3,2", "a", 0),
	       "TPU_TOPOLOGY=2x2x2 TPUSLICE_NAME=a TPU_WORKER_ID=? TPU_VISIBLE_CHIPS=?");
	expect_refusal(WHOLE("tpu-type=tpu7x-8 tpu-framework=pathways", "a", "2", "a", 0),
		       TPU_NEVER_FITS, "under Pathways");
	expect_refusal(WHOLE("tpu-type=v5p-8 tpu-framework=torch-xla", "a", "4", "a", 0),
		       TPU_NEVER_FITS, "PyTorch/XLA takes one task on each host");
	expect_refusal(WHOLE("tpu-type=v5p-16 tpu-framework=torch-xla", "a,b", "1,2", "a", 0),
		       TPU_NEVER_FITS, "PyTorch/XLA takes one task on each host");
}
END_TEST

START_TEST(torch_tpu_has_a_task_for_each_device_or_torchrun)
{
	struct scene scene = { "tpu-type=v6e-8 tpu-framework=torch-tpu",
			       { "z,a" },
			       .task = { "a,z", "4(x2)", "a", 1 } };

	expect(scene, "RANK=5 LOCAL_RANK=1 WORLD_SIZE=8 MASTER_ADDR=z MASTER_PORT=29500 "
		      "TORCH_TPU_TOPOLOGY=2,4,1 TPU_PROCESS_BOUNDS=- PET_NNODES=? "
		      "TORCH_TPU_SLICEBUILDER_ADDRESSES=z:8070,z:8071,z:8072,z:8073,"
		      "a:8070,a:8071,a:8072,a:8073");
	expect(WHOLE("tpu-type=tpu7x-16 tpu-framework=torch-tpu", "a,b", "1(x2)", "b", 0),
	       "RANK=- LOCAL_RANK=- WORLD_SIZE=16 NNODES=2 NODE_RANK=1 TORCH_TPU_TOPOLOGY=2,2,2,2 "
	       "TPU_PROCESS_ADDRESSES=- PET_NNODES=2 PET_NODE_RANK=1 PET_NPROC_PER_NODE=8 "
	       "PET_MASTER_ADDR=a PET_MASTER_PORT=29500 LOCAL_WORLD_SIZE=8");
	scene.task.tasks_per_host = "2(x2)";
	expect_refusal(scene, TPU_NEVER_FITS, "use --ntasks-per-node=4, or");
	scene.task.tasks_per_host = "4,1";
	expect_refusal(scene, TPU_NEVER_FITS, "use --ntasks-per-node=4, or");
	scene.slices[1] = "b,c";
	scene.task = (struct tpu_task){ "a,b,c,z", "1(x4)", "a", 0 };
	expect_refusal(scene, TPU_NEVER_FITS, "for one slice, and the step has 2");
}
END_TEST

START_TEST(the_largest_slice_fits_or_says_why_not)
{
	const char *pod = "tpu-type=tpu7x-16x24x24";

	expect(WHOLE(pod, "tpu[0000-2303]", "4(x2304)", "tpu2303", 3), "CLOUD_TPU_TASK_ID=9215");
	expect_refusal(WHOLE(pod, "tpu[0000-2303]", "8(x2304)", "tpu0000", 0), TPU_NEVER_FITS,
		       "TPU_PROCESS_ADDRESSES would take 239638 bytes");
}
END_TEST

START_TEST(a_grant_that_does_not_match_is_refused)
{
	static const char *const counts[] = {
		"", "1", "1(x3)", "1(x2", "1(x", "0,1", "1,1,", "-1,1"
	};
	struct scene scene = WHOLE("tpu-type=v5p-2x2x2", "a,b", "1(x2)", "a", 0);

	for (size_t i = 0; i < TPU_COUNT(counts); i++)
		expect_refusal(WHOLE(scene.request, "a,b", counts[i], "a", 0), TPU_BAD_INPUT,
			       "does not count the tasks");
	expect_refusal(WHOLE(scene.request, "a,b", "1(x2)", "a", 1), TPU_BAD_INPUT, "no task 1");
	expect_refusal(WHOLE(scene.request, "a", "1", "a", 0), TPU_BAD_INPUT, "not the 2 hosts");
	scene.slices[0] = "b,c";
	expect_refusal(scene, TPU_BAD_INPUT, "a is in none of the job's slices");
	scene.chips_per_host = 3;
	expect_refusal(scene, TPU_BAD_INPUT, "hosts of 3 chips");
}
END_TEST

START_TEST(the_ledger_takes_back_only_what_is_unchanged)
{
	struct tpu_text ledger = { 0 };

	tpu_ledger_add(&ledger, "KEPT", "ours");
	tpu_ledger_add(&ledger, "DROPPED", "ours");
	tpu_ledger_add(&ledger, "ABSENT", "ours");
	setenv(TPU_LEDGER_VARIABLE, ledger.data, 1);
	setenv("KEPT", "the user's", 1);
	setenv("DROPPED", "ours", 1);
	tpu_ledger_take_back();
	ck_assert(getenv("KEPT") && !getenv("DROPPED") && !getenv(TPU_LEDGER_VARIABLE));
	tpu_text_clear(&ledger);
}
END_TEST

TEST_SUITE("taskenv", geometry_follows_the_published_examples,
	   worker_ids_follow_the_grant_not_the_alphabet, tasks_of_one_host_share_out_its_chips,
	   slices_are_numbered_within_the_step, each_framework_gets_its_own,
	   torch_tpu_has_a_task_for_each_device_or_torchrun, the_largest_slice_fits_or_says_why_not,
	   a_grant_that_does_not_match_is_refused, the_ledger_takes_back_only_what_is_unchanged)
