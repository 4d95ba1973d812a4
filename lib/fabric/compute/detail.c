#include "lib/fabric/compute/detail.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define TROUBLE_LIFE_MS 300000

/* Covers maintenance, the partitions and their health, but not what is formed on them. */
static uint64_t take_fingerprint(const struct tpu_cube_detail *detail,
				 const struct tpu_cube_view *view,
				 const struct tpu_maintenance *maintenance)
{
	uint64_t sum = tpu_maintenance_find(maintenance, detail->sub_block);

	for (int i = 0; i < view->n_partitions; i++)
		sum += tpu_hash(view->partitions[i].id) *
		       (1 + 2 * view->partitions[i].unhealthy + 4 * view->partitions[i].vms_down);
	return sum;
}

static void absorb_instance(struct tpu_cube_detail *detail, const struct tpu_cube_view *view,
			    const struct tpu_generation *generation, unsigned place,
			    const struct json_object *instance)
{
	const char *sub_block = tpu_instance_location(instance, "subblock");
	time_t maintenance_time = tpu_instance_maintenance(instance);
	const char *id = "";
	int leaf;

	for (unsigned level = 0; level < TPU_TREE_LEVELS; level++) {
		id = tpu_instance_partition(instance, tpu_partition_shape(generation, level));
		detail->partitions[place][level] = *id ? tpu_hash(id) : 0;
	}
	leaf = tpu_cube_view_find(view, id);
	/* A VM that names no partition at all says nothing of its own health. */
	detail->hosts[place] =
		tpu_instance_state(instance, leaf >= 0 ? view->partitions[leaf].unhealthy : *id);
	if (*sub_block)
		detail->sub_block = tpu_hash(sub_block);
	if (maintenance_time &&
	    (!detail->maintenance_time || maintenance_time < detail->maintenance_time))
		detail->maintenance_time = maintenance_time;
}

enum tpu_status tpu_detail_refresh(struct tpu_compute *compute, uint32_t cube,
				   const struct tpu_cube_view *view, int64_t deadline_ms,
				   struct tpu_error *err)
{
	const struct tpu_cube *listed = &compute->inventory->cubes[cube];
	const struct tpu_generation *generation = compute->inventory->pods[listed->pod].generation;
	struct tpu_cube_detail *kept = &compute->details[cube];
	struct tpu_cube_detail fresh = {
		.sub_block = kept->sub_block,
		.valid = true,
		.read_ms = tpu_now_ms(),
	};
	struct tpu_http_call reads[TPU_CUBE_HOSTS] = { 0 };
	struct tpu_error first = { 0 };

	if (kept->valid &&
	    kept->fingerprint == take_fingerprint(kept, view, &compute->maintenance) &&
	    (!kept->troubled || fresh.read_ms - kept->read_ms < TROUBLE_LIFE_MS))
		return TPU_OK;
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++) {
		if (listed->present >> place & 1)
			reads[place] = tpu_get_instance(compute, cube * TPU_CUBE_HOSTS + place);
		reads[place].background = true;
	}
	tpu_http_run(compute->http, reads, TPU_CUBE_HOSTS, deadline_ms, NULL);
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++) {
		if (reads[place].reply)
			absorb_instance(&fresh, view, generation, place, reads[place].reply);
		else if (reads[place].error.code == TPU_NOT_FOUND)
			fresh.hosts[place] = TPU_HOST_MISSING;
		else
			tpu_keep_first_error(&first, &reads[place].error);
		fresh.troubled |= fresh.hosts[place] > TPU_HOST_HEALTHY;
		tpu_http_call_clear(&reads[place]);
	}
	fresh.fingerprint = take_fingerprint(&fresh, view, &compute->maintenance);
	if (first.code == TPU_OK)
		*kept = fresh;
	return tpu_pass_error(&first, err);
}

uint16_t tpu_detail_places(const struct tpu_cube_detail *detail,
			   const struct tpu_partition *partition)
{
	uint64_t id = tpu_hash(partition->id);
	uint16_t places = 0;

	for (unsigned level = 0; level < TPU_TREE_LEVELS; level++) {
		unsigned size = TPU_CUBE_HOSTS >> (level + 1);

		for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++)
			if (detail->partitions[place][level] == id)
				places |= 1U << place;
		if (!places)
			continue;
		/* A VM that is gone names no partition, but its place is still held. */
		for (unsigned k = 0, start = __builtin_ctz(places) / size * size; k < size; k++)
			if (!detail->partitions[start + k][level])
				places |= 1U << (start + k);
		break;
	}
	return places;
}
