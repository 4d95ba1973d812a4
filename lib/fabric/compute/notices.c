#include "lib/fabric/compute/notices.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/compute/api.h"

#define NOTICES_LIFE_MS 3000
#define LISTS_LIFE_MS 60000
#define NO_LISTS_LIFE_MS 10000

static void collect_notice(struct json_object *item, void *context)
{
	struct tpu_notices *notices = context;
	struct json_object *plans =
		tpu_json_member(item, "reservationSubBlockMaintenance", json_type_object);
	uint64_t sub_block = tpu_hash(tpu_json_string(
		tpu_json_member(item, "physicalTopology", json_type_object), "subBlock", ""));
	struct tpu_notice *notice = tpu_notices_find(notices, sub_block);
	bool is_announced = tpu_json_int(plans, "maintenancePendingCount", 0) > 0 ||
			    tpu_json_int(plans, "maintenanceOngoingCount", 0) > 0;

	if (!notice) {
		notices->items = tpu_resize(notices->items, notices->count + 1, sizeof(*notice));
		notice = &notices->items[notices->count++];
	}
	*notice = (struct tpu_notice){
		sub_block,
		is_announced ? tpu_hash(tpu_json_text(plans)) | 1 : 0,
		tpu_hash(tpu_json_text(tpu_json_member(item, "healthInfo", json_type_object))) | 1,
	};
}

/* Reservations can be another project's, and not every kind has blocks. */
static enum tpu_status list(struct tpu_compute *compute, char *url, tpu_item_visitor *visit,
			    void *context, int64_t deadline_ms, struct tpu_error *err)
{
	const struct tpu_compute_list optional = { url, visit, context, .background = true,
						   .optional = true };

	return tpu_compute_read_lists(compute, &optional, 1, deadline_ms, err);
}

/* Adds to found the URL of that collection within each item of the list. */
static enum tpu_status descend(struct tpu_compute *compute, const char *url, const char *collection,
			       int64_t deadline_ms, struct json_object *found,
			       struct tpu_error *err)
{
	struct json_object *names = json_object_new_array();
	enum tpu_status status =
		list(compute, tpu_strdup(url), tpu_collect_name, names, deadline_ms, err);

	for (size_t i = 0; i < tpu_json_length(names); i++) {
		char *inner = tpu_format("%s/%s/%s", url, tpu_name_at(names, i), collection);

		tpu_json_push(found, json_object_new_string(inner));
		free(inner);
	}
	json_object_put(names);
	return status;
}

static enum tpu_status find_lists(struct tpu_compute *compute, int64_t deadline_ms,
				  struct tpu_error *err)
{
	struct tpu_notices *notices = &compute->notices;
	struct json_object *of_blocks = json_object_new_array();
	enum tpu_status status = TPU_OK;

	json_object_put(notices->lists);
	notices->lists = json_object_new_array();
	for (uint32_t i = 0; i < compute->inventory->n_pods && status == TPU_OK; i++) {
		char *url;

		if (!tpu_is_first_in_zone(compute->inventory, i))
			continue;
		url = tpu_zone_url(compute, tpu_place_of_pod(&compute->inventory->pods[i]),
				   "reservations");
		status = descend(compute, url, "reservationBlocks", deadline_ms, of_blocks, err);
		free(url);
	}
	for (size_t i = 0; i < tpu_json_length(of_blocks) && status == TPU_OK; i++)
		status = descend(compute, tpu_name_at(of_blocks, i), "reservationSubBlocks",
				 deadline_ms, notices->lists, err);
	json_object_put(of_blocks);
	if (status == TPU_OK)
		notices->lists_stale_ms =
			tpu_now_ms() +
			(tpu_json_length(notices->lists) ? LISTS_LIFE_MS : NO_LISTS_LIFE_MS);
	return status;
}

enum tpu_status tpu_notices_refresh(struct tpu_compute *compute, int64_t deadline_ms,
				    struct tpu_error *err)
{
	struct tpu_notices *notices = &compute->notices;
	enum tpu_status status = TPU_OK;

	if (tpu_now_ms() < notices->stale_ms)
		return TPU_OK;
	if (tpu_now_ms() >= notices->lists_stale_ms)
		status = find_lists(compute, deadline_ms, err);
	for (size_t i = 0; i < tpu_json_length(notices->lists) && status == TPU_OK; i++)
		status = list(compute, tpu_strdup(tpu_name_at(notices->lists, i)), collect_notice,
			      notices, deadline_ms, err);
	notices->stale_ms = tpu_now_ms() + NOTICES_LIFE_MS;
	return status;
}

void tpu_notices_clear(struct tpu_notices *notices)
{
	free(notices->items);
	json_object_put(notices->lists);
}

struct tpu_notice *tpu_notices_find(const struct tpu_notices *notices, uint64_t sub_block)
{
	for (size_t i = 0; i < notices->count; i++)
		if (notices->items[i].sub_block == sub_block)
			return &notices->items[i];
	return NULL;
}
