#include "tools/sandbox/emulator/http/lies.h"

#include "lib/base/json.h"
#include "tools/sandbox/emulator/base/values.h"

/* Every other entry of a list or of a cube's partitions goes, and the status of anything else. */
static json_object *in_part(json_object *reply)
{
	json_object *partitions = get(reply, "acceleratorTopologiesInfo");
	json_object *items = get(reply, "items");
	bool drops = false;

	for (size_t i = 0; i < tpu_json_length(items); i++)
		json_object_array_del_idx(items, i, 1);
	if (partitions) {
		json_object_object_foreach(partitions, id, unused) {
			(void)unused;
			drops = !drops;
			if (drops)
				json_object_object_del(partitions, id);
		}
	}
	json_object_object_del(reply, "status");
	json_object_object_del(reply, "resourceStatus");
	return reply;
}

/* {"items":[{},{},...]}: little to send, and much to hold once it is parsed. */
static json_object *swollen(int n_bytes)
{
	json_object *items = json_object_new_array();
	json_object *empty = json_object_new_object();

	for (int i = (int)sizeof("{'items':[]}"); i < n_bytes - 2; i += 3)
		json_object_array_add(items, json_object_get(empty));
	json_object_put(empty);
	return OBJECT({ "items", items });
}

json_object *lie(json_object *reply, const struct fault *fault)
{
	if (reply && fault->kind == FAULT_PARTIAL)
		return in_part(reply);
	if (fault->kind != FAULT_EMPTY && fault->kind != FAULT_SWOLLEN)
		return reply;
	json_object_put(reply);
	return fault->kind == FAULT_EMPTY ? json_object_new_object() : swollen(fault->n_bytes);
}
