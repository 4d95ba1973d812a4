#include "lib/reconcile/extra.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/node.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/lock.h"

#define LOCK_MS 20000

struct batch {
	struct tpu_text hosts;
	char *extra;
};

static enum tpu_status flush(struct batch *batch, struct tpu_error *err)
{
	enum tpu_status status =
		batch->extra ? tpu_nodes_set_extra(batch->hosts.data, batch->extra, err) : TPU_OK;

	tpu_text_clear(&batch->hosts);
	free(batch->extra);
	batch->extra = NULL;
	return status;
}

static enum tpu_status add(struct batch *batch, const struct tpu_node *node,
			   const struct tpu_node_record *record, struct tpu_error *err)
{
	char *extra = tpu_node_record_write(node->extra, record);
	enum tpu_status status = TPU_OK;

	if (strcmp(extra, node->extra) == 0) {
		free(extra);
		return TPU_OK;
	}
	if (batch->extra && strcmp(extra, batch->extra) != 0)
		status = flush(batch, err);
	free(batch->extra);
	batch->extra = extra;
	tpu_text_printf(&batch->hosts, "%s%s", batch->hosts.length ? "," : "", node->name);
	return status;
}

enum tpu_status tpu_extra_edit(const struct tpu_site *site, const uint16_t *hosts,
			       tpu_record_edit *edit, const void *context, struct tpu_error *err)
{
	struct tpu_nodes nodes = { 0 };
	struct batch batch = { 0 };
	int lock;
	enum tpu_status status = tpu_name_lock(site, "Extra", tpu_now_ms() + LOCK_MS, &lock, err);

	if (status != TPU_OK)
		return status;
	status = tpu_nodes_load(&nodes, err);
	for (size_t i = 0; status == TPU_OK && i < nodes.count; i++) {
		uint32_t host = tpu_inventory_host(&site->config->inventory, nodes.items[i].name);
		struct tpu_node_record record = nodes.items[i].record;

		if (host == TPU_NO_HOST || !tpu_hosts_contain(hosts, host))
			continue;
		edit(&record, context);
		status = add(&batch, &nodes.items[i], &record, err);
	}
	if (status == TPU_OK)
		status = flush(&batch, err);
	else
		flush(&batch, NULL);
	tpu_nodes_clear(&nodes);
	close(lock);
	return status;
}
