/* Partitions as a table and as JSON. */
#include <stdlib.h>

#include "tools/tpuslice/table.h"
#include "tools/tpuslice/view/cubes.h"

static void add_row(struct tpu_view *view, struct tpu_table *table,
		    const struct tpu_partition *partition)
{
	char *hosts = tpu_partition_hosts(view->snapshot, partition);
	const char *reason = tpu_partition_reason(view->snapshot, partition);
	struct tpu_text note = { 0 };

	if (partition->job)
		tpu_view_describe_job(view, partition->job, &note);
	if (*reason)
		tpu_text_printf(&note, "%s%s", partition->job ? "; " : "", reason);
	tpu_table_cell(table, "%s", tpu_shape_name(partition->shape).text);
	tpu_table_cell(table, "%s", hosts ? hosts : "");
	tpu_table_cell(table, "%s", tpu_health_names[partition->health]);
	tpu_table_cell(table, "%s", tpu_partition_use_name(partition));
	tpu_table_cell(table, "%s", tpu_text_peek(&note));
	tpu_text_clear(&note);
	free(hosts);
}

void tpu_draw_partition_table(struct tpu_view *view)
{
	struct tpu_partition partitions[TPU_MAX_PARTITIONS];
	size_t n_partitions = tpu_cube_partitions(view->snapshot, view->cube, partitions);
	struct tpu_table table = { .alignment = "lllll" };

	tpu_table_header(&table, "SHAPE|HOSTS|HEALTH|USE|JOB AND REASON");
	for (size_t i = 0; i < n_partitions; i++)
		add_row(view, &table, &partitions[i]);
	tpu_table_flush(&table, &view->out);
}

/* JSON must be UTF-8, which nothing makes of a drain reason. */
static void set_reason(struct json_object *object, const char *reason)
{
	char printable[TPU_ERROR_MAX];

	tpu_copy(printable, sizeof(printable), reason);
	tpu_make_printable(printable);
	if (*printable)
		tpu_json_set_string(object, "reason", printable);
}

static void add_partition(const struct tpu_snapshot *snapshot, struct json_object *array,
			  const struct tpu_partition *partition)
{
	struct json_object *object = tpu_json_push_object(array);
	char *hosts = tpu_partition_hosts(snapshot, partition);

	tpu_json_set_string(object, "topology", tpu_shape_name(partition->shape).text);
	tpu_json_set_string(object, "hosts", hosts);
	tpu_json_set_string(object, "health", tpu_health_names[partition->health]);
	tpu_json_set_string(object, "use", tpu_partition_use_name(partition));
	if (partition->job) {
		tpu_json_set_int(object, "job", partition->job->id);
		tpu_json_set_string(object, "squeue_id", partition->job->label.text);
	}
	set_reason(object, tpu_partition_reason(snapshot, partition));

	free(hosts);
}

static void add_cube(const struct tpu_view *view, struct json_object *array, uint32_t index)
{
	const struct tpu_cube *cube = &view->inventory->cubes[index];
	struct tpu_partition partitions[TPU_MAX_PARTITIONS];
	size_t n_partitions = tpu_cube_partitions(view->snapshot, index, partitions);
	struct json_object *object = tpu_json_push_object(array);
	struct json_object *list;

	tpu_json_set_string(object, "name", cube->name);
	tpu_json_set_bool(object, "spot", cube->spot);
	if (cube->end_time)
		tpu_json_set_int(object, "end_time", cube->end_time);
	list = tpu_json_add_array(object, "partitions");
	for (size_t i = 0; i < n_partitions; i++)
		add_partition(view->snapshot, list, &partitions[i]);
}

void tpu_draw_cubes_json(struct tpu_view *view)
{
	struct json_object *root = json_object_new_object();
	struct json_object *pods;

	tpu_json_set_int(root, "time", view->snapshot->now);
	pods = tpu_json_add_array(root, "pods");
	for (uint32_t i = view->first_pod; i < view->end_pod; i++) {
		const struct tpu_pod *pod = &view->inventory->pods[i];
		struct json_object *object = tpu_json_push_object(pods);
		struct json_object *cubes;

		tpu_json_set_string(object, "name", pod->name);
		tpu_json_set_string(object, "generation", pod->generation->name);
		cubes = tpu_json_add_array(object, "cubes");
		for (uint32_t cube = tpu_view_first_cube(view, pod);
		     cube < tpu_view_end_cube(view, pod); cube++)
			add_cube(view, cubes, cube);
	}
	tpu_view_put_json(view, root);
}
