/* Whatever Compute Engine or a site's program replies, what is made of it stays within bounds. */
#include "lib/fabric/compute/api.h"
#include "lib/fabric/compute/resources.h"
#include "lib/fabric/exec/protocol.h"
#include "lib/fabric/reply.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "sesame"
#define CONFIG                                                                                     \
	"Fabric=exec FabricProgram=/bin/false\n"                                                   \
	"Pod=p0 Generation=tpu7x\nCube=c0 Pod=p0 Nodes=a[0-14],-\n"                                \
	"Pod=p1 Generation=tpu7x\nCube=c1 Pod=p1 Nodes=b[0-15]\n"

static void try_cube(const struct json_object *reply)
{
	struct tpu_cube_view view;
	struct tpu_error err;

	if (tpu_cube_view_parse(reply, &view, &err) != TPU_OK) {
		require_message(&err);
		return;
	}
	require(!*view.multi_mig || tpu_is_resource_name(view.multi_mig));
	for (int i = 0; i < view.n_partitions; i++) {
		const struct tpu_partition *partition = &view.partitions[i];

		require(partition->parent >= -1 && partition->parent < view.n_partitions);
		require(partition->slice.state <= TPU_SLICE_UNKNOWN && partition->slice.message);
		require(tpu_cube_view_contains(&view, i, i));
		require(partition->parent < 0 ||
			tpu_cube_view_contains(&view, partition->parent, i));
		require(!tpu_cube_view_contains(&view, view.n_partitions, i));
		require(tpu_cube_view_find_owner(&view, partition->owner) <= i ||
			partition->slice.state == TPU_SLICE_ABSENT);
	}
}

static void try_multi_mig_and_instance(const struct json_object *reply)
{
	struct tpu_slice_view view = tpu_multi_mig_parse(reply);

	require(view.state <= TPU_SLICE_UNKNOWN && view.message);
	require(view.state != TPU_SLICE_ACTIVE || tpu_multi_mig_is_wired(reply));
	require(tpu_instance_partition(reply, tpu_partition_shape(tpu_generation_at(0), 0)));
	require(tpu_instance_state(reply, true) > TPU_HOST_HEALTHY);
	require(tpu_instance_maintenance(reply) >= 0 && tpu_instance_end(reply) >= 0);
}

static void try_program_survey(const struct json_object *reply)
{
	static struct tpu_config *config;
	struct tpu_survey survey = { .cubes = calloc(2, sizeof(*survey.cubes)) };
	struct tpu_exec_program program = { .path = "program" };
	struct tpu_slice asked = { 0 };
	struct tpu_error err;

	require(config || tpu_config_parse("fuzz", CONFIG, &config, &err) == TPU_OK);
	program.inventory = &config->inventory;
	asked.pod = config->inventory.pods;
	require(survey.cubes);
	tpu_slice_add_hosts(&asked, 0, config->inventory.cubes->present);
	if (tpu_exec_parse_survey(&program, &asked, reply, &survey, &err) != TPU_OK) {
		require_message(&err);
		require(!survey.n_slices && !survey.cubes[0].answered);
	}
	require(!survey.cubes[1].answered);
	for (size_t i = 0; i < survey.n_slices; i++)
		for (size_t k = 0; k < survey.slices[i].slice.n_hosts; k++)
			require(survey.slices[i].slice.hosts[k] < asked.n_hosts);
	tpu_survey_clear(&survey);
	free(asked.hosts);
}

static void try_reply(const char *text)
{
	struct json_object *reply;
	struct tpu_error err;

	require(tpu_reply_parse(403, text, strlen(text), SECRET, &reply, &err) != TPU_OK);
	require_message(&err);
	require(!reply && !strstr(err.text, SECRET));
	if (tpu_reply_parse(200, text, strlen(text), SECRET, &reply, &err) != TPU_OK) {
		require_message(&err);
		return;
	}
	try_cube(reply);
	try_multi_mig_and_instance(reply);
	try_program_survey(reply);
	json_object_put(reply);
}

FUZZ_TEXT(try_reply)
