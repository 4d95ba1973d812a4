#include "lib/fabric/compute/detail.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

/* Causes and dates can change unseen. */
#define TROUBLE_LIFE_MS 300000
#define LEAF (TPU_TREE_LEVELS - 1)
#define LEAF_CHIPS (TPU_CUBE_EDGE * TPU_CUBE_EDGE * TPU_CUBE_EDGE / TPU_CUBE_HOSTS)

/* NULL if the reply does not list it. */
static const struct tpu_partition *partition_of(const struct tpu_vm *vm, unsigned level,
						const struct tpu_cube_view *view)
{
	for (int i = 0; vm->partitions[level] && i < view->n_partitions; i++)
		if (view->partitions[i].id_hash == vm->partitions[level])
			return &view->partitions[i];
	return NULL;
}

static enum tpu_look look_of(const struct tpu_vm *vm, const struct tpu_cube_view *view)
{
	const struct tpu_partition *leaf = partition_of(vm, LEAF, view);

	if (!leaf)
		return view->n_partitions < TPU_CUBE_PARTITIONS ? TPU_LOOKS_ABSENT : TPU_LOOKS_WELL;
	if (leaf->vms_down)
		return TPU_LOOKS_DOWN;
	return leaf->unhealthy ? TPU_LOOKS_UNHEALTHY : TPU_LOOKS_WELL;
}

bool tpu_detail_absorb(struct tpu_compute *compute, uint32_t host,
		       const struct json_object *instance)
{
	const struct tpu_generation *generation =
		tpu_inventory_pod_of(compute->inventory, host)->generation;
	struct tpu_cube_detail *detail = &compute->details[host / TPU_CUBE_HOSTS];
	struct tpu_vm *vm = &detail->vms[host % TPU_CUBE_HOSTS];
	const char *sub_block = tpu_instance_location(instance, "subblock");
	struct tpu_vm before = *vm;

	if (!*tpu_json_string(instance, "status", ""))
		return false;
	vm->read_ms = tpu_now_ms();
	vm->is_stale = vm->not_found = false;
	vm->state = tpu_instance_state(instance, false);
	vm->cause = tpu_instance_state(instance, true);
	vm->maintenance_time = tpu_instance_maintenance(instance);
	for (unsigned level = 0; level < TPU_TREE_LEVELS; level++) {
		const char *id =
			tpu_instance_partition(instance, tpu_partition_shape(generation, level));

		if (*id)
			vm->partitions[level] = tpu_hash(id);
	}
	if (*sub_block)
		detail->sub_block = tpu_hash(sub_block);
	return before.read_ms && (before.not_found || before.state != vm->state ||
				  before.maintenance_time != vm->maintenance_time);
}

/*
 * A missing VM takes only its own partition with it. A reply that lacks more was cut short. One
 * that lacks fewer has the partition of a VM that looks absent only because it was never read.
 */
static bool lacks_just_missing_vms(const struct tpu_vm *vms, const struct tpu_cube_view *view)
{
	int n_larger = 0, n_absent = 0;

	for (int i = 0; i < view->n_partitions; i++)
		n_larger += tpu_shape_chips(view->partitions[i].slice.shape) > LEAF_CHIPS;
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++)
		n_absent += look_of(&vms[place], view) == TPU_LOOKS_ABSENT;
	return view->vms_down && n_larger == TPU_CUBE_PARTITIONS - TPU_CUBE_HOSTS &&
	       n_absent <= TPU_CUBE_PARTITIONS - view->n_partitions;
}

static enum tpu_host_state state_of(const struct tpu_vm *vms, unsigned place,
				    const struct tpu_cube_view *view)
{
	const struct tpu_vm *vm = &vms[place];
	enum tpu_look look = look_of(vm, view);

	if (vm->not_found) {
		/* With the partitions' word, that is two readings. */
		if (look == TPU_LOOKS_DOWN ||
		    (look == TPU_LOOKS_ABSENT && lacks_just_missing_vms(vms, view)))
			return TPU_HOST_MISSING;
		return view->n_partitions == TPU_CUBE_PARTITIONS && !view->vms_down
			       ? TPU_HOST_REPLACED
			       : TPU_HOST_NOT_FOUND;
	}
	if (vm->state == TPU_HOST_MISSING || vm->state == TPU_HOST_PREEMPTING)
		return vm->state;
	if (look == TPU_LOOKS_ABSENT || (!partition_of(vm, LEAF, view) && view->unhealthy))
		return TPU_HOST_UNKNOWN;
	if (look != TPU_LOOKS_WELL)
		return vm->cause;
	return vm->read_ms ? vm->state : TPU_HOST_HEALTHY;
}

static bool needs_reading(const struct tpu_vm *vms, unsigned place,
			  const struct tpu_cube_view *view, bool wants_all)
{
	const struct tpu_vm *vm = &vms[place];
	enum tpu_host_state state = state_of(vms, place, view);
	enum tpu_look look = look_of(vm, view);

	if (vm->is_stale || !vm->read_ms)
		return vm->is_stale || wants_all;
	/* These are about to change, or the VM and its partition disagree. */
	if (look != vm->look || state >= TPU_HOST_PREEMPTING ||
	    (state == TPU_HOST_MISSING && look == TPU_LOOKS_WELL))
		return true;
	return state != TPU_HOST_HEALTHY && tpu_now_ms() - vm->read_ms >= TROUBLE_LIFE_MS;
}

enum tpu_status tpu_detail_refresh(struct tpu_compute *compute, uint32_t cube,
				   const struct tpu_cube_view *view, bool wants_all,
				   int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_vm *vms = compute->details[cube].vms;
	struct tpu_http_call reads[TPU_CUBE_HOSTS] = { 0 };
	struct tpu_error first = { 0 };

	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++) {
		if (!(compute->inventory->cubes[cube].present >> place & 1) ||
		    !needs_reading(vms, place, view, wants_all))
			continue;
		reads[place] = tpu_get_instance(compute, cube * TPU_CUBE_HOSTS + place);
		reads[place].background = true;
		vms[place].is_stale = true;
	}
	tpu_http_run(compute->http, reads, TPU_CUBE_HOSTS, deadline_ms, NULL);
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++) {
		struct tpu_vm *vm = &vms[place];

		if (!reads[place].method)
			continue;
		tpu_detail_absorb(compute, cube * TPU_CUBE_HOSTS + place, reads[place].reply);
		if (reads[place].error.code == TPU_NOT_FOUND) {
			vm->not_found = true;
			vm->is_stale = false;
			vm->read_ms = tpu_now_ms();
		} else if (vm->is_stale) {
			if (reads[place].reply)
				tpu_error_set(&reads[place].error, TPU_UNAVAILABLE,
					      "the fabric's reply gives a VM no status");
			tpu_keep_first_error(&first, &reads[place].error);
		}
		vm->look = look_of(vm, view);
		tpu_http_call_clear(&reads[place]);
	}
	return tpu_pass_error(&first, err);
}

static void mark_unfit(const struct tpu_vm *vm, const struct tpu_cube_view *view, unsigned place,
		       struct tpu_cube_survey *result)
{
	const struct tpu_partition *above = partition_of(vm, LEAF, view);

	for (unsigned n_hosts = 2; above && above->parent >= 0 && n_hosts <= TPU_CUBE_HOSTS;
	     n_hosts *= 2) {
		above = &view->partitions[above->parent];
		if (above->unhealthy)
			tpu_survey_mark_unfit(result, place, n_hosts);
	}
}

void tpu_detail_describe(const struct tpu_cube_detail *detail, const struct tpu_cube_view *view,
			 uint16_t present, struct tpu_cube_survey *result)
{
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++) {
		time_t start = detail->vms[place].maintenance_time;

		if (!(present >> place & 1))
			continue;
		result->hosts[place] = state_of(detail->vms, place, view);
		if (result->hosts[place] == TPU_HOST_MAINTENANCE)
			result->maintenance_times[place] = start;
	}
	for (unsigned place = 0; view->unhealthy && place < TPU_CUBE_HOSTS; place++)
		mark_unfit(&detail->vms[place], view, place, result);
}

uint16_t tpu_detail_places(const struct tpu_cube_detail *detail,
			   const struct tpu_partition *partition)
{
	uint64_t id = tpu_hash(partition->id);
	uint16_t places = 0;

	for (unsigned level = 0; level < TPU_TREE_LEVELS; level++) {
		unsigned size = TPU_CUBE_HOSTS >> (level + 1);

		for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++)
			if (detail->vms[place].partitions[level] == id)
				places |= 1U << place;
		if (!places)
			continue;
		/* A VM that is gone names no partition, but its place is still held. */
		for (unsigned k = 0, start = __builtin_ctz(places) / size * size; k < size; k++)
			if (!detail->vms[start + k].partitions[level])
				places |= 1U << (start + k);
		break;
	}
	return places;
}
