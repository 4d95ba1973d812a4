#include "lib/reconcile/hosts.h"

#include <stdlib.h>
#include <sys/param.h>

#include "lib/client/node.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/extra.h"

static enum tpu_status drain(const struct tpu_site *site, uint32_t job_id,
			     const struct tpu_node *node, enum tpu_outage outage,
			     struct tpu_error *err)
{
	struct tpu_reason reason = tpu_outage_reason(outage, NULL);
	enum tpu_status status = TPU_OK;

	if (outage == TPU_OUTAGE_MISSING && !node->down)
		status = tpu_nodes_set_down(node->name, node->drained ? node->reason : reason.text,
					    err);
	else if (!node->drained)
		status = tpu_nodes_drain(node->name, reason.text, err);
	if (status == TPU_OK && !node->drained)
		tpu_site_record(site,
				(struct tpu_event){ .kind = TPU_EVENT_DRAIN,
						    .job = job_id,
						    .hosts = node->name },
				"drained %s: %s", node->name, tpu_outage_name(outage));
	return status;
}

void tpu_hosts_drain(const struct tpu_site *site, uint32_t job_id,
		     const struct tpu_job_fault *faults, size_t n_faults)
{
	struct tpu_nodes nodes;
	struct tpu_error err;
	enum tpu_status status = tpu_nodes_load(&nodes, &err);

	for (size_t i = 0; status == TPU_OK && i < n_faults; i++) {
		const char *name = site->config->inventory.hosts[faults[i].host].name;
		const struct tpu_node *node = tpu_nodes_find(&nodes, name);

		if (node)
			status = drain(site, job_id, node, faults[i].outage, &err);
	}
	if (status != TPU_OK)
		tpu_site_log(site, job_id, "%s", err.text);
	tpu_nodes_clear(&nodes);
}

static void mark_foreign(struct tpu_node_record *record, const void *unused)
{
	(void)unused;
	record->foreign = true;
}

void tpu_hosts_mark_foreign(const struct tpu_site *site, uint32_t job_id, const uint16_t *hosts)
{
	struct tpu_error err;

	if (tpu_extra_edit(site, hosts, mark_foreign, NULL, &err) != TPU_OK)
		tpu_site_log(site, job_id, "%s", err.text);
}

static void mark_unfit(struct tpu_node_record *record, const void *slice_hosts)
{
	record->unfit_from = MIN(*(const size_t *)slice_hosts, TPU_CUBE_HOSTS);
}

void tpu_hosts_mark_unfit(const struct tpu_site *site, uint32_t job_id, const uint16_t *hosts,
			  size_t slice_hosts)
{
	struct tpu_error err;

	if (tpu_extra_edit(site, hosts, mark_unfit, &slice_hosts, &err) != TPU_OK)
		tpu_site_log(site, job_id, "%s", err.text);
}
