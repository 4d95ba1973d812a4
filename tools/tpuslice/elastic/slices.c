#include "tools/tpuslice/elastic/slices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/client/node.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/recovery/story.h"

#define RESUBMIT_MS 10000

void tpu_address_of_host(const char *host, char *address, size_t size)
{
	char *found = tpu_node_address(host);

	tpu_copy(address, size, found ? found : host);
	free(found);
}

static bool is_tethered(const struct tpu_job *job, struct tpu_tether tether)
{
	return tpu_tether_word(job->comment, tether);
}

static struct tpu_sighting sight(const struct tpu_job *job)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
	struct tpu_sighting seen = { .restart_count = job->restart_count,
				     .reason = attempt ? tpu_attempt_why(attempt) : "" };
	bool runs = job->state == TPU_JOB_RUNNING;

	/* Until its epilog has ended, even a job that has failed may be requeued. */
	if (job->completing || (runs && tpu_recovery_is_ending(&job->record.recovery))) {
		seen.state = TPU_MEMBER_LEAVING;
	} else if (runs) {
		seen.state = job->configuring || !attempt || !attempt->ready ? TPU_MEMBER_FORMING
									     : TPU_MEMBER_RUNNING;
		seen.reason = "";
	} else if (job->state == TPU_JOB_PENDING || job->state == TPU_JOB_SUSPENDED) {
		seen.state = TPU_MEMBER_PENDING;
		seen.reason = *job->system_comment ? job->system_comment : job->reason;
	} else if (job->preempted) {
		/* Slurm 22.05 calls a job COMPLETED that exits with 0 in its grace time. */
		seen = (struct tpu_sighting){ TPU_MEMBER_LOST, job->restart_count, "preempted" };
	} else {
		seen.state =
			job->state == TPU_JOB_COMPLETED ? TPU_MEMBER_FINISHED : TPU_MEMBER_LOST;
	}
	return seen;
}

static void locate(struct tpu_member *member, const struct tpu_job *job)
{
	const struct tpu_grant *grant = &job->record.grant;
	const char *hosts = grant->n_slices ? grant->slices[0].hosts : job->hosts;
	struct tpu_names names = { 0 };

	free(member->hosts);
	member->hosts = tpu_strdup(hosts);
	member->address[0] = '\0';
	if (!tpu_hostlist_expand(hosts, job->n_hosts, &names, NULL) && names.count)
		tpu_address_of_host(names.items[0], member->address, sizeof(member->address));
	tpu_names_clear(&names);
}

static void look_at(struct tpu_roster *roster, uint32_t id, const struct tpu_job *job)
{
	struct tpu_sighting seen = { TPU_MEMBER_LOST, .reason = "Slurm has forgotten the job" };
	struct tpu_member *member = &roster->members[id];
	enum tpu_member_state before = member->state;
	uint32_t attempt = member->restart_count;
	bool joined;

	if (job)
		seen = sight(job);
	joined = tpu_roster_see(roster, id, &seen, tpu_now_ms());
	if (job && joined)
		locate(member, job);
	member->holds_hosts = job && member->hosts && tpu_job_holds_hosts(job) &&
			      !job->completing &&
			      (member->state == TPU_MEMBER_RUNNING ||
			       (member->holds_hosts && job->restart_count == attempt));
	if (joined)
		fprintf(stderr, "tpuslice: slice %u, job %u: running on %s\n", id, member->job_id,
			member->hosts ? member->hosts : "");
	else if (member->state != before)
		fprintf(stderr, "tpuslice: slice %u, job %u: %s%s%s\n", id, member->job_id,
			tpu_member_state_name(member->state), *member->reason ? ": " : "",
			member->reason);
}

static bool is_listed(const struct tpu_roster *roster, uint32_t job_id)
{
	for (uint32_t id = 0; roster && id < roster->limits.max_slices; id++) {
		if (roster->members[id].job_id == job_id &&
		    tpu_member_has_job(&roster->members[id]))
			return true;
	}
	return false;
}

/* A stray comes of an sbatch whose answer was lost, or of a job requeued after it was replaced. */
static enum tpu_status cancel_strays(const struct tpu_jobs *jobs, const struct tpu_roster *roster,
				     struct tpu_tether tether, uint32_t gate_id,
				     struct tpu_error *err)
{
	for (size_t i = 0; i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];
		bool lives = job->state == TPU_JOB_PENDING || tpu_job_holds_hosts(job);

		if (lives && is_tethered(job, tether) && job->id != gate_id &&
		    !is_listed(roster, job->id) && tpu_job_cancel(job->id, err))
			return err->code;
	}
	return TPU_OK;
}

enum tpu_status tpu_slices_look(struct tpu_roster *roster, const struct tpu_slice_order *order,
				const struct tpu_jobs *jobs, struct tpu_error *err)
{
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		const struct tpu_job *job = tpu_jobs_find(jobs, roster->members[id].job_id);

		/* A slurmctld that crashed before it saved a job gives its id out again. */
		if (tpu_member_has_job(&roster->members[id]))
			look_at(roster, id, job && is_tethered(job, order->tether) ? job : NULL);
	}
	return cancel_strays(jobs, roster, order->tether, order->gate_id, err);
}

enum tpu_status tpu_slices_replace(struct tpu_roster *roster, const struct tpu_slice_order *order,
				   struct tpu_error *err)
{
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		struct tpu_member *member = &roster->members[id];

		if (member->state != TPU_MEMBER_LOST || member->due_ms > tpu_now_ms())
			continue;
		if (tpu_submit_slice(order, id, &member->job_id, err)) {
			member->due_ms = tpu_now_ms() + RESUBMIT_MS;
			tpu_copy(member->reason, sizeof(member->reason), err->text);
			return TPU_IO;
		}
		tpu_roster_see(roster, id,
			       &(struct tpu_sighting){ TPU_MEMBER_PENDING, .reason = "" },
			       tpu_now_ms());
		fprintf(stderr, "tpuslice: slice %u, job %u: submitted\n", id, member->job_id);
	}
	return TPU_OK;
}

enum tpu_status tpu_slices_cancel(struct tpu_tether tether, struct tpu_error *err)
{
	struct tpu_jobs jobs;
	enum tpu_status status = tpu_jobs_load_own(&jobs, err);

	if (status == TPU_OK)
		status = cancel_strays(&jobs, NULL, tether, 0, err);
	tpu_jobs_clear(&jobs);
	return status;
}
