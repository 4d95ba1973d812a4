#include "lib/reconcile/warm.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/extra.h"

#define PROBE_MS 10000

static const struct tpu_node *node_of(const struct tpu_config *config,
				      const struct tpu_nodes *nodes, uint32_t host)
{
	const char *name = config->inventory.hosts[host].name;

	return name ? tpu_nodes_find(nodes, name) : NULL;
}

static void set_mark(struct tpu_node_record *record, const void *mark)
{
	record->warm = *(const struct tpu_warm_slice *)mark;
}

static void remove_mark(struct tpu_node_record *record, const void *owner)
{
	if (strcmp(record->warm.name.text, owner) == 0)
		record->warm = (struct tpu_warm_slice){ 0 };
}

static enum tpu_status edit_hosts(const struct tpu_site *site, const struct tpu_slice *slice,
				  tpu_record_edit *edit, const void *context)
{
	uint16_t *hosts = tpu_alloc(site->config->inventory.n_cubes, sizeof(*hosts));
	enum tpu_status status;

	for (size_t i = 0; i < slice->n_hosts; i++)
		tpu_hosts_add(hosts, slice->hosts[i]);
	status = tpu_extra_edit(site, hosts, edit, context, NULL);
	free(hosts);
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
	struct tpu_error err;

	if (!site->config->slice_linger_s || tpu_slice_betrays_job(site, slice) ||
	    slice->pod->fabric == TPU_FABRIC_STATIC ||
	    tpu_fabric_probe(site->fabric, slice, tpu_now_ms() + PROBE_MS, &state, &err) !=
		    TPU_OK ||
	    (state != TPU_SLICE_ACTIVE && state != TPU_SLICE_ACTIVE_DEGRADED))
		return false;
	mark.until = time(NULL) + site->config->slice_linger_s;
	return tpu_copy(mark.name.text, sizeof(mark.name.text), slice->owner) &&
	       edit_hosts(site, slice, set_mark, &mark) == TPU_OK;
}

void tpu_slice_forget_warm(const struct tpu_site *site, const struct tpu_slice *slice)
{
	edit_hosts(site, slice, remove_mark, slice->owner);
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
