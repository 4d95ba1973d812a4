#include "lib/policy/admission/admit.h"
#include "tests/unit/cluster.h"

struct example {
	const char *request;
	struct tpu_counts counts;
	const char *outcome; /* the resolved request, or a part of the refusal */
};

static void check_examples(struct cluster cluster, uint32_t spare_cubes,
			   const struct example *examples, size_t n_examples)
{
	const struct tpu_inventory *inventory = &cluster.config->inventory;
	uint16_t hosts[32];

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		hosts[cube] = inventory->cubes[cube].present;
	for (size_t i = 0; i < n_examples; i++) {
		struct tpu_submission submission = {
			.counts = examples[i].counts,
			.partition = "tpu",
			.hosts = hosts,
			.allowed = hosts,
			.spare_cubes = spare_cubes,
		};
		struct tpu_job_record record;
		struct tpu_text outcome = { 0 };
		struct tpu_error err;
		bool found;

		ck_assert_int_eq(
			tpu_request_parse(&submission.request, examples[i].request, &found, &err),
			TPU_OK);
		if (tpu_admit(cluster.board, &submission, &record, &err) == TPU_OK)
			tpu_request_format(&record.request, &outcome);
		else
			tpu_text_printf(&outcome, "%s", err.text);
		assert_contains(tpu_text_peek(&outcome), examples[i].outcome);
		tpu_text_clear(&outcome);
	}
	cluster_destroy(cluster);
}

START_TEST(one_pod_resolves_or_names_the_nearest_request)
{
	static const struct example examples[] = {
		{ "tpu-topology=8x8x8", { 0 }, "tpu-topology=8x8x8 tpu-type=tpu7x tpu-slices=1" },
		{ "tpu-type=tpu7x-256", { 0 }, "tpu-topology=4x4x8 " },
		{ "", { 128, 128, 0, 0 }, "tpu-topology=8x8x8 " },
		{ "tpu-slices=2", { 8, 8, 0, 0 }, "tpu-topology=2x2x4 " },
		{ "", { 20, 20, 0, 0 }, "use --nodes=16 (4x4x4) or --nodes=32 (4x4x8)" },
		{ "", { 4000000000U, 0, 0, 0 }, "use --nodes=144 (4x12x12)" },
		{ "tpu-type=tpu7x", { 0 }, "such as --tpu-topology=2x2x1" },
		{ "tpu-topology=8x8", { 0 }, "4x4x4" },
		{ "tpu-topology=8x8x16", { 0 }, "the nearest that fits is --tpu-topology=4x12x12" },
		{ "tpu-topology=4x4x8 tpu-slices=5", { 0 }, "use --tpu-slices=4" },
		{ "tpu-type=v5p-128", { 0 }, "has no v5p; use --tpu-type=tpu7x" },
		{ "tpu-topology=4x4x4-8x8x8", { 0 }, "tpu-topology=8x8x8,4x8x8,4x4x8,4x4x4 " },
		{ "tpu-topology=4x4x12-8x8x16", { 0 }, "tpu-topology=4x8x12,4x4x12 " },
		{ "tpu-topology=4x4x8,4x4x16,4x8x8,4x4x8",
		  { 0 },
		  "tpu-topology=4x4x16,4x8x8,4x4x8 " },
		{ "tpu-topology=4x4x4-8x8x8", { 32, 64, 0, 0 }, "tpu-topology=4x8x8,4x4x8 " },
		{ "tpu-topology=4x4x4-8x8x8 tpu-slices=3", { 0 }, "tpu-topology=4x4x8,4x4x4 " },
		{ "tpu-topology=8x8x16-8x16x16", { 0 }, "has room for 8x8x16" },
		{ "tpu-topology=2x2x3-4x4x4", { 0 }, "2x2x3 is not" },
		{ "tpu-topology=4x4,4x4x4", { 0 }, "different generations" },
		{ "tpu-topology=4x4x4-4x4x8 tpu-slices=1-2", { 0 }, "cannot both vary" },
		{ "tpu-topology=4x4x4-4x4x8 tpu-type=tpu7x-256", { 0 }, "one size but" },
		{ "tpu-topology=4x4x4-4x8x8 tpu-fallback=4x4x8", { 0 }, "not a smaller shape" },
		{ "tpu-topology=4x4x4-4x4x8", { 0, 0, 32, 0 }, "use --ntasks-per-node" },
		{ "", { 16, 32, 0, 0 }, "tpu-topology=4x4x8,4x4x4 " },
		{ "", { 3, 50, 0, 0 }, "tpu-topology=4x4x12,4x4x8,4x4x4,2x4x4,2x2x4 " },
		{ "", { 2, 8, 8, 0 }, "tpu-topology=2x2x2 " },
		{ "", { 17, 31, 0, 0 }, "use --nodes=16 (4x4x4) or --nodes=32 (4x4x8)" },
	};

	check_examples(cluster_of_cubes(9), 0, examples, TPU_COUNT(examples));
}
END_TEST

START_TEST(node_and_task_counts_must_agree_with_the_shape)
{
	static const struct example examples[] = {
		{ "tpu-topology=2x2x4", { 4, 4, 8, 2 }, "tpu-slices=1" },
		{ "tpu-topology=2x2x4", { 2, 8, 0, 0 }, "tpu-slices=1" },
		{ "tpu-topology=2x2x4",
		  { 1, 1, 1, 1 },
		  "2x2x4 has 4 hosts, but --nodes=1 was given" },
		{ "tpu-topology=2x2x4", { 0, 0, 2, 2 }, "write --nodes=4 --ntasks=8" },
		{ "tpu-topology=2x2x4", { 0, 0, 9, 2 }, "too few for --ntasks=9" },
		{ "tpu-topology=2x2x4 tpu-slices=1-4", { 8, 12, 0, 0 }, "tpu-slices=2-3" },
		{ "tpu-topology=2x2x4 tpu-slices=1-4", { 0, 0, 9, 0 }, "tpu-slices=1-2" },
		{ "tpu-topology=2x2x4 tpu-slices=2-3", { 9, 9, 0, 0 }, "have 8-12 hosts" },
	};

	check_examples(cluster_of_cubes(1), 0, examples, TPU_COUNT(examples));
}
END_TEST

START_TEST(spare_cubes_are_not_promised)
{
	static const struct example examples[] = {
		{ "tpu-topology=4x4x8", { 0 }, "tpu-slices=1" },
		{ "tpu-topology=4x4x12",
		  { 0 },
		  "beside its spare cubes; the nearest that fits is" },
		{ "tpu-topology=4x4x4 tpu-slices=3", { 0 }, "use --tpu-slices=2" },
	};

	check_examples(cluster_of_cubes(3), 1, examples, TPU_COUNT(examples));
}
END_TEST

START_TEST(a_type_is_needed_only_where_generations_compete)
{
	static const struct example examples[] = {
		{ "tpu-topology=4x4x4", { 0 }, "both tpu7x and v5p in partition tpu" },
		{ "tpu-topology=4x4x4 tpu-type=v5p", { 0 }, "tpu-type=v5p" },
		{ "tpu-topology=4x4x8", { 0 }, "tpu-type=tpu7x" },
		{ "tpu-topology=4x4", { 0 }, "tpu-type=v6e" },
		{ "tpu-topology=8x16", { 0 }, "the nearest that fits is --tpu-topology=8x8" },
		{ "tpu-topology=1x1", { 0 }, "the nearest that fits is --tpu-topology=2x2" },
		{ "tpu-type=v4", { 64, 64, 0, 0 }, "tpu-topology=4x4x16 tpu-type=v4" },
		{ "tpu-type=v4-128", { 0 }, "the nearest that fits is --tpu-topology=4x4x16" },
	};
	struct tpu_text text = { 0 };

	add_pod(&text, "tpu7x", 0, 2);
	add_pod(&text, "v5p", 2, 1);
	add_pod(&text, "v6e", 3, 1);
	tpu_text_printf(&text, "Pod=old Generation=v4 Fabric=static\n"
			       "Slice=s0 Pod=old Topology=4x4x16 Nodes=old[0-63]\n");
	check_examples(cluster_of(&text), 0, examples, TPU_COUNT(examples));
}
END_TEST

TEST_SUITE("admission", one_pod_resolves_or_names_the_nearest_request,
	   node_and_task_counts_must_agree_with_the_shape, spare_cubes_are_not_promised,
	   a_type_is_needed_only_where_generations_compete)
