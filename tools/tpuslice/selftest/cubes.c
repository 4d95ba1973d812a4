/* Which cubes the self-test may use. */
#include "lib/client/node.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"
#include "tools/tpuslice/selftest/selftest.h"

#define DEFAULT_CUBES 2

static enum tpu_status add_cube(struct tpu_selftest *test, const struct tpu_nodes *nodes,
				uint32_t index, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &test->site.config->inventory;
	const struct tpu_cube *cube = &inventory->cubes[index];
	const struct tpu_pod *pod = &inventory->pods[cube->pod];

	if (pod->fabric == TPU_FABRIC_STATIC)
		return tpu_fail(err, TPU_BAD_INPUT, "%s is a fixed slice, which nothing forms",
				cube->name);
	if (test->pod && pod != test->pod)
		return tpu_fail(err, TPU_BAD_INPUT, "%s is not in pod %s; test one pod at a time",
				cube->name, test->pod->name);
	if (cube->present != TPU_WHOLE_CUBE)
		return tpu_fail(err, TPU_BAD_INPUT, "%s lacks a host; name whole cubes",
				cube->name);
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++) {
		const char *name = inventory->hosts[index * TPU_CUBE_HOSTS + place].name;
		const struct tpu_node *node = tpu_nodes_find(nodes, name);

		if (node && (node->allocated || node->completing || node->record.foreign))
			return tpu_fail(
				err, TPU_CONFLICT,
				"%s of %s is in use; name cubes that `tpuslice map` shows free",
				name, cube->name);
	}
	test->pod = pod;
	test->cubes[test->n_cubes++] = index;
	return TPU_OK;
}

static enum tpu_status take_named(struct tpu_selftest *test, const struct tpu_nodes *nodes,
				  const char *list, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &test->site.config->inventory;
	bool *named = tpu_alloc(inventory->n_cubes, sizeof(*named));
	struct tpu_names names = { 0 };
	enum tpu_status status = tpu_hostlist_expand(list, TPU_MAX_CUBES, &names, err);

	for (size_t i = 0; status == TPU_OK && i < names.count; i++) {
		const struct tpu_cube *cube = tpu_inventory_cube(inventory, names.items[i]);

		if (cube)
			named[cube - inventory->cubes] = true;
		else
			status = tpu_fail(err, TPU_NOT_FOUND,
					  "no cube is named %.80s; `tpuslice map` shows them",
					  names.items[i]);
	}
	for (uint32_t i = 0; status == TPU_OK && i < inventory->n_cubes; i++)
		if (named[i])
			status = add_cube(test, nodes, i, err);
	tpu_names_clear(&names);
	free(named);
	return status;
}

/* Only a cluster that nobody uses has cubes that are sure to be missed by nobody. */
static enum tpu_status take_any(struct tpu_selftest *test, const struct tpu_nodes *nodes,
				struct tpu_error *err)
{
	struct tpu_jobs jobs;
	enum tpu_status status = tpu_jobs_load(&jobs, err);

	for (size_t i = 0; status == TPU_OK && i < jobs.count; i++)
		if (jobs.items[i].has_record && jobs.items[i].state <= TPU_JOB_SUSPENDED)
			status = tpu_fail(
				err, TPU_CONFLICT,
				"job %u wants TPUs; name cubes that nobody needs, with --cubes",
				jobs.items[i].id);
	tpu_jobs_clear(&jobs);
	for (uint32_t i = 0; status == TPU_OK && i < test->site.config->inventory.n_cubes; i++)
		if (test->n_cubes < DEFAULT_CUBES)
			add_cube(test, nodes, i, NULL);
	return status;
}

enum tpu_status tpu_selftest_choose(struct tpu_selftest *test, const char *list,
				    struct tpu_error *err)
{
	struct tpu_nodes nodes;
	enum tpu_status status = tpu_nodes_load(&nodes, err);

	if (status != TPU_OK)
		return status;
	status = list ? take_named(test, &nodes, list, err) : take_any(test, &nodes, err);
	tpu_nodes_clear(&nodes);
	if (status == TPU_OK && !test->n_cubes)
		return tpu_fail(err, TPU_NOT_FOUND,
				"name whole, free cubes that the fabric can slice, with --cubes");
	return status;
}
