#include "tools/tpuslice/report/class.h"

#include <string.h>

#include "lib/node/script.h"
#include "lib/policy/placement/grant.h"
#include "lib/reconcile/outage.h"

/* A job that starts within this time has not waited. */
#define SCHEDULING_S 2

const char *const tpu_class_keys[TPU_CLASSES] = {
	"computing",      "forming", "restarting", "hung",        "idle_no_demand",
	"idle_jobs_wait", "kept",    "broken",     "maintenance", "unknown",
};

const char *const tpu_class_words[TPU_CLASSES] = {
	"computing",
	"forming",
	"restarting",
	"hung",
	"idle with no demand",
	"idle though jobs wait",
	"kept",
	"broken",
	"maintenance",
	"unknown",
};

/* How the reasons begin that Slurm and the hosts' own scripts give. */
static const struct {
	const char *opening;
	const char *cause;
} other_faults[] = {
	{ TPU_HOST_CHECK_PREFIX, TPU_CAUSE_HOST_CHECK },
	{ "Prolog error", "prolog error" },
	{ "Epilog error", "epilog error" },
	{ "Not responding", "no answer" },
	{ "Node unexpectedly rebooted", "unexpected reboot" },
	{ "Kill task failed", "unkillable task" },
	{ "Low ", "lost resources" },
};

static const enum tpu_outage faults[] = {
	TPU_OUTAGE_CHIP,     TPU_OUTAGE_HBM,        TPU_OUTAGE_LINK,    TPU_OUTAGE_UNHEALTHY,
	TPU_OUTAGE_MISSING,  TPU_OUTAGE_PREEMPTING, TPU_OUTAGE_FORMING, TPU_OUTAGE_BURN_IN_FAILED,
	TPU_OUTAGE_REPORTED,
};

enum tpu_class tpu_class_find(const char *key)
{
	enum tpu_class class = 0;

	while (class < TPU_CLASS_UNKNOWN && !(key && strcmp(key, tpu_class_keys[class]) == 0))
		class ++;
	return class;
}

bool tpu_is_fault(const char *cause)
{
	for (size_t i = 0; i < TPU_COUNT(faults); i++)
		if (strcmp(cause, tpu_outage_name(faults[i])) == 0)
			return true;
	for (size_t i = 0; i < TPU_COUNT(other_faults); i++)
		if (strcmp(cause, other_faults[i].cause) == 0)
			return true;
	return false;
}

bool tpu_job_awaits_hosts(const struct tpu_job *job, time_t now)
{
	return job->has_record && job->state == TPU_JOB_PENDING && job->priority &&
	       !job->dependent && job->unhindered && job->eligible_time &&
	       job->eligible_time <= now - SCHEDULING_S;
}

static struct tpu_host_class classify_outage(const struct tpu_node *node)
{
	enum tpu_outage outage = tpu_outage_of_node(node);
	struct tpu_host_class host = { TPU_CLASS_BROKEN, .cause = tpu_outage_name(outage) };

	if (outage == TPU_OUTAGE_NONE)
		host.cause = "not responding";
	if (outage == TPU_OUTAGE_MAINTENANCE || outage == TPU_OUTAGE_ADMIN ||
	    outage == TPU_OUTAGE_EMPTIED)
		host.class = TPU_CLASS_MAINTENANCE;
	if (outage != TPU_OUTAGE_OTHER)
		return host;
	for (size_t i = 0; i < TPU_COUNT(other_faults); i++)
		if (tpu_starts_with(node->reason, other_faults[i].opening))
			return (struct tpu_host_class){ TPU_CLASS_BROKEN,
							.cause = other_faults[i].cause };
	return (struct tpu_host_class){ TPU_CLASS_MAINTENANCE, .cause = TPU_CAUSE_SCONTROL };
}

static struct tpu_host_class classify(const struct tpu_host_view *host, bool has_demand, time_t now)
{
	const struct tpu_node *node = host->node;
	const char *kept = NULL;

	if (!node)
		return (struct tpu_host_class){ TPU_CLASS_BROKEN, .cause = TPU_CAUSE_NOT_IN_SLURM };
	if (node->dormant && !node->drained && !node->down)
		kept = "powered down";
	else if (!node->usable)
		return classify_outage(node);
	else if (node->record.foreign)
		kept = "foreign slice";
	else if (node->reserved)
		kept = "reservation";
	else if (host->use == TPU_USE_SPARE)
		kept = "spare cube";
	else if (node->allocated && host->job && !host->job->has_record)
		kept = "job without a slice";
	if (kept)
		return (struct tpu_host_class){ TPU_CLASS_KEPT, .cause = kept };
	if (!has_demand)
		return (struct tpu_host_class){ TPU_CLASS_IDLE, .cause = "" };
	return (struct tpu_host_class){ TPU_CLASS_WAITED_FOR,
					.cause = node->record.paused_until > now ? "fabric outage"
						 : node->record.unfit_from ? TPU_CAUSE_CUBE_LINK
									   : "" };
}

static bool has_demand(const struct tpu_snapshot *snapshot, const struct tpu_pod *pod)
{
	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];

		if (tpu_job_awaits_hosts(job, snapshot->now) &&
		    job->record.request.generation == pod->generation)
			return true;
	}
	return false;
}

static void keep_claimed(const struct tpu_snapshot *snapshot, const struct tpu_job *job,
			 const struct tpu_claim *claim, const char *cause,
			 struct tpu_host_class *hosts)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	uint16_t *claimed;

	if (!tpu_claim_is_live(claim, snapshot->now) || claim->from > snapshot->now)
		return;
	claimed = tpu_alloc(inventory->n_cubes, sizeof(*claimed));
	tpu_hosts_add_list(inventory, claim->hosts, claimed, NULL);
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		tpu_for_each_place(place, claimed[cube]) {
			struct tpu_host_class *host = &hosts[cube * TPU_CUBE_HOSTS + place];

			if (host->class == TPU_CLASS_IDLE || host->class == TPU_CLASS_WAITED_FOR)
				*host = (struct tpu_host_class){ TPU_CLASS_KEPT, cause, job,
								 host->unfit };
		}
	}
	free(claimed);
}

struct tpu_host_class *tpu_classify_hosts(const struct tpu_snapshot *snapshot)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_host_class *hosts =
		tpu_alloc(inventory->n_cubes, TPU_CUBE_HOSTS * sizeof(*hosts));

	for (const struct tpu_pod *pod = inventory->pods; pod < inventory->pods + inventory->n_pods;
	     pod++) {
		bool is_wanted = has_demand(snapshot, pod);

		for (uint32_t i = 0; i < pod->n_cubes * TPU_CUBE_HOSTS; i++) {
			uint32_t id = pod->first_cube * TPU_CUBE_HOSTS + i;
			const struct tpu_host_view *host = &snapshot->hosts[id];

			hosts[id] = classify(host, is_wanted, snapshot->now);
			hosts[id].unfit = host->node && host->node->record.unfit_from;
		}
	}
	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];
		bool runs = tpu_job_holds_hosts(job);

		if (!runs && job->state != TPU_JOB_PENDING)
			continue;
		keep_claimed(snapshot, job, &job->record.claim,
			     runs ? "for a move" : "for a restart", hosts);
		keep_claimed(snapshot, job, &job->record.clearing, "for a starving job", hosts);
	}
	return hosts;
}
