#include "tools/tpuslice/discover/explore.h"

#include <stdio.h>

#define PROGRESS_HOSTS 256

struct explorer {
	struct tpu_draft *draft;
	struct tpu_fabric *fabric;
	int64_t deadline_ms;
	bool aloud;
};

static void show_progress(size_t n_hosts)
{
	if (n_hosts % PROGRESS_HOSTS == 0)
		fprintf(stderr, "  %zu hosts so far\n", n_hosts);
}

static void announce(const struct tpu_pod *where)
{
	if (where->fabric == TPU_FABRIC_COMPUTE && where->zone)
		fprintf(stderr, "Listing the TPU hosts of Compute Engine in %s\n", where->zone);
	else
		fprintf(stderr, "Listing the TPU hosts of Fabric=%s\n",
			tpu_fabric_names[where->fabric]);
}

static enum tpu_status explore(const struct explorer *explorer, const struct tpu_pod *where,
			       struct tpu_error *err)
{
	struct tpu_discovery discovery = { where->project, where->zone,
					   .progress = explorer->aloud ? show_progress : NULL };
	enum tpu_status status;

	if (explorer->aloud)
		announce(where);
	status = tpu_fabric_discover(explorer->fabric, where->fabric, &discovery,
				     explorer->deadline_ms, err);
	if (status == TPU_OK && explorer->aloud)
		fprintf(stderr, "  found %zu host%s\n", discovery.n_hosts,
			tpu_plural(discovery.n_hosts));
	if (status == TPU_OK)
		status = tpu_draft_add(explorer->draft, where->fabric, &discovery, err);
	tpu_discovery_clear(&discovery);
	return status;
}

/* Whether where can be listed, and lies apart from the first n_pods pods. */
static bool is_new_ground(const struct tpu_pod *where, const struct tpu_pod *pods, uint32_t n_pods)
{
	const struct tpu_discovery discovery = { .project = where->project, .zone = where->zone };

	for (uint32_t i = 0; i < n_pods; i++)
		if (tpu_discovery_covers(&discovery, where->fabric, &pods[i]))
			return false;
	return tpu_fabric_can_list(where->fabric);
}

enum tpu_status tpu_draft_explore(struct tpu_draft *draft, struct tpu_fabric *fabric,
				  int64_t deadline_ms, bool aloud, struct tpu_error *err)
{
	const struct explorer explorer = { draft, fabric, deadline_ms, aloud };
	const struct tpu_config *config = draft->config;
	const struct tpu_inventory *known = &config->inventory;
	const struct tpu_pod usual = { .fabric = config->fabric,
				       .project = config->project,
				       .zone = config->zone };
	enum tpu_status status = TPU_OK;
	unsigned n_explored = 0;

	for (uint32_t i = 0; i < known->n_pods && status == TPU_OK; i++)
		if (is_new_ground(&known->pods[i], known->pods, i)) {
			status = explore(&explorer, &known->pods[i], err);
			n_explored++;
		}
	if (status == TPU_OK && is_new_ground(&usual, known->pods, known->n_pods) &&
	    (!n_explored || (usual.project && usual.zone)))
		return explore(&explorer, &usual, err);
	if (!n_explored)
		return tpu_fail(err, TPU_BAD_INPUT,
				"only Fabric=compute and Fabric=gke can list their hosts");
	return status;
}
