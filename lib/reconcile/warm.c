#include "lib/reconcile/warm.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"

#define PROBE_MS 10000

static const struct tpu_node *node_of(const struct tpu_config *config,
				      const struct tpu_nodes *nodes, uint32_t host)
{
	const char *name = config->inventory.hosts[host].name;

	return name ? tpu_nodes_find(nodes, name) : NULL;
}

static enum tpu_status send_batch(struct tpu_text *hosts, char **extra)
{
	enum tpu_status status = TPU_OK;

	if (hosts->length)
		status = tpu_nodes_set_extra(hosts->data, *extra, NULL);
	tpu_text_clear(hosts);
	free(*extra);
	*extra = NULL;
	return status;
}

/* An empty mark replaces only this slice's own. Hosts with the same Extra share a request. */
static enum tpu_status mark_hosts(const struct tpu_site *site, const struct tpu_slice *slice,
				  struct tpu_warm_slice mark)
{
	struct tpu_text batch = { 0 };
	char *batch_extra = NULL;
	struct tpu_nodes nodes;
	enum tpu_status status = tpu_nodes_load(&nodes, NULL);

	for (size_t i = 0; status == TPU_OK && i < slice->n_hosts; i++) {
		const struct tpu_node *node = node_of(site->config, &nodes, slice->hosts[i]);
		struct tpu_node_record record;
		char *extra;

		if (!node ||
		    (!mark.until && strcmp(node->record.warm.name.text, slice->owner) != 0))
			continue;
		record = node->record;
		record.warm = mark;
		extra = tpu_node_record_write(node->extra, &record);
		if (batch_extra && strcmp(extra, batch_extra) != 0)
			status = send_batch(&batch, &batch_extra);
		free(batch_extra);
		batch_extra = extra;
		tpu_text_printf(&batch, "%s%s", batch.length ? "," : "", node->name);
	}
	if (status == TPU_OK)
		status = send_batch(&batch, &batch_extra);
	tpu_text_clear(&batch);
	free(batch_extra);
	tpu_nodes_clear(&nodes);
	return status;
}

bool tpu_slice_betrays_job(const struct tpu_site *site, const struct tpu_slice *slice)
{
	return site->controller.hides_jobs &&
	       !tpu_owner_is_anonymous(site->controller.cluster, slice->owner);
}

bool tpu_slice_keep_warm(const struct tpu_site *site, const struct tpu_slice *slice)
{
	struct tpu_warm_slice mark = { .shape = slice->shape };
	enum tpu_slice_state state;

	if (!site->config->slice_linger_s || tpu_slice_betrays_job(site, slice) ||
	    slice->pod->fabric == TPU_FABRIC_STATIC ||
	    tpu_fabric_probe(site->fabric, slice, tpu_now_ms() + PROBE_MS, &state, NULL) !=
		    TPU_OK ||
	    (state != TPU_SLICE_ACTIVE && state != TPU_SLICE_ACTIVE_DEGRADED))
		return false;
	mark.until = time(NULL) + site->config->slice_linger_s;
	return tpu_copy(mark.name.text, sizeof(mark.name.text), slice->owner) &&
	       mark_hosts(site, slice, mark) == TPU_OK;
}

void tpu_slice_forget_warm(const struct tpu_site *site, const struct tpu_slice *slice)
{
	mark_hosts(site, slice, (struct tpu_warm_slice){ 0 });
}

bool tpu_slice_is_warm(const struct tpu_config *config, const struct tpu_nodes *nodes,
		       const struct tpu_slice *slice)
{
	time_t now = time(NULL);

	for (size_t i = 0; i < slice->n_hosts; i++) {
		const struct tpu_node *node = node_of(config, nodes, slice->hosts[i]);

		if (!node || !node->usable || node->record.warm.until <= now ||
		    strcmp(node->record.warm.name.text, slice->owner) != 0)
			return false;
	}
	return slice->n_hosts && config->slice_linger_s;
}

bool tpu_slice_kept_warm_since(const struct tpu_site *site, const struct tpu_slice *slice,
			       time_t when)
{
	struct tpu_nodes nodes;
	bool kept = false;

	if (tpu_nodes_load(&nodes, NULL) != TPU_OK)
		return false;
	for (size_t i = 0; !kept && i < slice->n_hosts; i++) {
		const struct tpu_node *node = node_of(site->config, &nodes, slice->hosts[i]);

		kept = node && strcmp(node->record.warm.name.text, slice->owner) == 0 &&
		       node->record.warm.until >= when + site->config->slice_linger_s;
	}
	tpu_nodes_clear(&nodes);
	return kept;
}
