#include "lib/fabric/compute/maintenance.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/compute/api.h"

#define NOTICES_LIFE_MS 3000
#define RESERVATIONS_LIFE_MS 600000

static bool is_announced(const struct json_object *info)
{
	return tpu_json_int(info, "maintenancePendingCount", 0) > 0 ||
	       tpu_json_int(info, "maintenanceOngoingCount", 0) > 0;
}

/* A block that gives no counts cannot be ruled out. */
static bool collect_block(struct json_object *item, void *names)
{
	struct json_object *info =
		tpu_json_member(item, "reservationMaintenance", json_type_object);

	return (info && !is_announced(info)) || tpu_collect_name(item, names);
}

static bool collect_notice(struct json_object *item, void *context)
{
	struct tpu_maintenance_notices *notices = context;
	struct json_object *info =
		tpu_json_member(item, "reservationSubBlockMaintenance", json_type_object);
	const char *id = tpu_json_string(
		tpu_json_member(item, "physicalTopology", json_type_object), "subBlock", "");
	struct tpu_maintenance_notice *items;
	const char *text;

	if (!is_announced(info))
		return true;
	text = tpu_json_text(info);
	items = tpu_resize(notices->items, notices->count + 1, sizeof(*items));
	items[notices->count++] =
		(struct tpu_maintenance_notice){ tpu_hash(id), tpu_hash(text) | 1 };
	notices->items = items;
	return true;
}

/* Reservations can be another project's, and not every kind has blocks. */
static enum tpu_status list(struct tpu_compute *compute, char *url, tpu_item_visitor *visit,
			    void *context, int64_t deadline_ms, struct tpu_error *err)
{
	const struct tpu_compute_list optional = { url, visit, context, .background = true,
						   .optional = true };

	return tpu_compute_read_lists(compute, &optional, 1, deadline_ms, err);
}

static enum tpu_status find_reservations(struct tpu_compute *compute, struct tpu_place place,
					 int64_t deadline_ms, struct json_object **names,
					 struct tpu_error *err)
{
	struct json_object *reservations = compute->maintenance.reservations;
	char *url = tpu_zone_url(compute, place, "reservations");
	struct json_object *kept = tpu_json_member(reservations, url, json_type_object);
	enum tpu_status status = TPU_OK;

	*names = tpu_json_member(kept, "names", json_type_array);
	if (tpu_json_int(kept, "stale_ms", 0) > tpu_now_ms()) {
		free(url);
		return TPU_OK;
	}
	kept = tpu_json_add_object(reservations, url);
	*names = tpu_json_add_array(kept, "names");
	status = list(compute, url, tpu_collect_name, *names, deadline_ms, err);
	if (status == TPU_OK)
		tpu_json_set_int(kept, "stale_ms", tpu_now_ms() + RESERVATIONS_LIFE_MS);
	return status;
}

static enum tpu_status read_reservation(struct tpu_compute *compute, struct tpu_place place,
					const char *reservation, int64_t deadline_ms,
					struct tpu_maintenance_notices *notices,
					struct tpu_error *err)
{
	struct json_object *blocks = json_object_new_array();
	enum tpu_status status =
		list(compute,
		     tpu_zone_url(compute, place, "reservations/%s/reservationBlocks", reservation),
		     collect_block, blocks, deadline_ms, err);

	for (size_t i = 0; i < tpu_json_length(blocks) && status == TPU_OK; i++)
		status = list(
			compute,
			tpu_zone_url(compute, place,
				     "reservations/%s/reservationBlocks/%s/reservationSubBlocks",
				     reservation, tpu_name_at(blocks, i)),
			collect_notice, notices, deadline_ms, err);
	json_object_put(blocks);
	return status;
}

static enum tpu_status read_zone(struct tpu_compute *compute, struct tpu_place place,
				 int64_t deadline_ms, struct tpu_maintenance_notices *notices,
				 struct tpu_error *err)
{
	struct json_object *names;
	enum tpu_status status = find_reservations(compute, place, deadline_ms, &names, err);

	for (size_t i = 0; i < tpu_json_length(names) && status == TPU_OK; i++)
		status = read_reservation(compute, place, tpu_name_at(names, i), deadline_ms,
					  notices, err);
	return status;
}

static bool is_first_in_zone(const struct tpu_pod *pods, uint32_t index)
{
	const struct tpu_discovery zone = { .project = pods[index].project,
					    .zone = pods[index].zone };

	for (uint32_t i = 0; i < index; i++)
		if (tpu_discovery_covers(&zone, TPU_FABRIC_COMPUTE, &pods[i]))
			return false;
	return pods[index].fabric == TPU_FABRIC_COMPUTE;
}

enum tpu_status tpu_maintenance_refresh(struct tpu_compute *compute, int64_t deadline_ms,
					struct tpu_error *err)
{
	struct tpu_maintenance *kept = &compute->maintenance;
	const struct tpu_pod *pods = compute->inventory->pods;
	struct tpu_maintenance_notices fresh = { 0 };
	enum tpu_status status = TPU_OK;

	if (tpu_now_ms() < kept->stale_ms)
		return TPU_OK;
	if (!kept->reservations)
		kept->reservations = json_object_new_object();
	for (uint32_t i = 0; i < compute->inventory->n_pods && status == TPU_OK; i++)
		if (is_first_in_zone(pods, i))
			status = read_zone(compute, tpu_place_of_pod(&pods[i]), deadline_ms, &fresh,
					   err);
	kept->stale_ms = tpu_now_ms() + NOTICES_LIFE_MS;
	if (status != TPU_OK) {
		free(fresh.items);
		return status;
	}
	free(kept->notices.items);
	kept->notices = fresh;
	return TPU_OK;
}

void tpu_maintenance_clear(struct tpu_maintenance *maintenance)
{
	free(maintenance->notices.items);
	json_object_put(maintenance->reservations);
}

uint64_t tpu_maintenance_find(const struct tpu_maintenance *maintenance, uint64_t sub_block)
{
	for (size_t i = 0; i < maintenance->notices.count; i++)
		if (maintenance->notices.items[i].sub_block == sub_block)
			return maintenance->notices.items[i].summary;
	return 0;
}
