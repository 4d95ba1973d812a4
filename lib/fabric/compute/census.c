#include "lib/fabric/compute/census.h"

#include <json-c/linkhash.h>

#include "lib/base/clock.h"
#include "lib/fabric/compute/detail.h"

#define PAGE_ITEMS 500
#define FIELDS "nextPageToken,items(name,status,resourceStatus)"
/* More VMs than this are not looked for one by one: the list is likelier to be at fault. */
#define MAX_MISSED 16
#define RETRY_MS 3000

struct count {
	struct tpu_compute *compute;
	struct tpu_survey *survey;
	struct lh_table *unseen; /* hosts of the inventory, by the name of their VM */
	size_t n_listed;
};

static uint32_t host_id(const struct count *count, const struct tpu_host *host)
{
	return (uint32_t)(host - count->compute->inventory->hosts);
}

static void visit(struct json_object *instance, void *context)
{
	struct count *count = context;
	const char *name = tpu_json_string(instance, "name", "");
	void *host;

	count->n_listed++;
	if (!lh_table_lookup_ex(count->unseen, name, &host))
		return;
	count->survey->cubes[host_id(count, host) / TPU_CUBE_HOSTS].has_news |=
		tpu_detail_absorb(count->compute, host_id(count, host), instance);
	lh_table_delete(count->unseen, name);
}

/* Returns whether they were few enough. */
static bool doubt_unseen(const struct count *count)
{
	size_t n_missed = 0;

	for (struct lh_entry *entry = lh_table_head(count->unseen); entry;
	     entry = lh_entry_next(entry)) {
		uint32_t id = host_id(count, lh_entry_v(entry));
		struct tpu_vm *vm =
			&count->compute->details[id / TPU_CUBE_HOSTS].vms[id % TPU_CUBE_HOSTS];

		if (vm->not_found)
			continue;
		if (n_missed++ == MAX_MISSED)
			return false;
		vm->is_stale = true;
		count->survey->cubes[id / TPU_CUBE_HOSTS].has_news = true;
	}
	return true;
}

static enum tpu_status count_zone(struct count *count, const struct tpu_pod *pod,
				  int64_t deadline_ms, bool *is_whole, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = count->compute->inventory;
	const struct tpu_discovery zone = { .project = pod->project, .zone = pod->zone };
	struct tpu_compute_list listing = { tpu_zone_url(count->compute, tpu_place_of_pod(pod),
							 "instances?fields=" FIELDS),
					    visit, count, .background = true, .optional = true };
	size_t n_before = count->n_listed;
	enum tpu_status status;

	count->unseen =
		tpu_allocated(lh_kchar_table_new(2 * (int)inventory->n_named_hosts + 1, NULL));
	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++)
		if (inventory->hosts[id].name &&
		    tpu_discovery_covers(&zone, TPU_FABRIC_COMPUTE,
					 tpu_inventory_pod_of(inventory, id)))
			lh_table_insert(count->unseen, inventory->hosts[id].instance,
					&inventory->hosts[id]);
	status = tpu_compute_read_lists(count->compute, &listing, 1, deadline_ms, err);
	*is_whole &= status == TPU_OK && (count->n_listed == n_before || doubt_unseen(count));
	lh_table_free(count->unseen);
	return status;
}

enum tpu_status tpu_census_take(struct tpu_compute *compute, int64_t deadline_ms,
				struct tpu_survey *survey, struct tpu_error *err)
{
	struct count count = { .compute = compute, .survey = survey };
	struct tpu_census *census = &compute->census;
	enum tpu_status status = TPU_OK;
	bool is_whole = true;

	if (tpu_now_ms() < census->due_ms)
		return TPU_OK;
	for (uint32_t pod = 0; pod < compute->inventory->n_pods && status == TPU_OK; pod++)
		if (tpu_is_first_in_zone(compute->inventory, pod))
			status = count_zone(&count, &compute->inventory->pods[pod], deadline_ms,
					    &is_whole, err);
	census->due_ms = tpu_now_ms() + (int64_t)(count.n_listed / PAGE_ITEMS + 1) *
						(is_whole ? census->page_life_ms : RETRY_MS);
	return status;
}
