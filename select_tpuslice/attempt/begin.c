#include "select_tpuslice/attempt/begin.h"

#include "lib/model/record/notes.h"
#include "lib/policy/placement/grant.h"
#include "lib/policy/placement/largest.h"
#include "lib/policy/recovery/story.h"
#include "select_tpuslice/attempt/executor.h"
#include "select_tpuslice/slurm/jobs.h"
#include "select_tpuslice/state/cluster.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/state/warm.h"

static void take_over_what_stands_ready(struct tpu_job_record *record)
{
	for (uint32_t i = 0; i < record->grant.n_slices; i++) {
		struct tpu_granted_slice *slice = &record->grant.slices[i];
		const struct tpu_granted_slice *ready =
			tpu_grant_find(&record->next.grant, record->grant.shape, slice->hosts);

		if (ready) {
			slice->name = ready->name;
			slice->reused = true;
		}
	}
}

/* Reads the slices back from the hosts that Slurm will hand out, trusting no earlier step. */
static enum tpu_status grant_hosts(struct tpu_cluster *cluster, job_record_t *job,
				   struct tpu_job_record *record, struct tpu_error *err)
{
	struct tpu_query query = tpu_query_of_record(record, TPU_HEALTH_UNSET);
	struct tpu_owner owner = { .job_id = job->job_id, .restart_count = job->restart_cnt };
	struct tpu_placement placement;
	struct tpu_shapes shapes = tpu_record_shapes(record);

	tpu_masks_of_nodes(cluster->nodes, job->node_bitmap, cluster->allowed);
	query.allowed = cluster->allowed;
	query.geometry_only = true;
	if (tpu_place_largest(cluster->board, &query, shapes.at, shapes.count, &placement) !=
		    TPU_OK ||
	    placement.n_slices * placement.hosts_per_slice !=
		    (uint32_t)bit_set_count(job->node_bitmap))
		return tpu_fail(err, TPU_BAD_INPUT, "its hosts are no legal slices of %s",
				tpu_shape_name(query.shape).text);
	tpu_grant_of_placement(cluster->inventory, &placement, query.shape, slurm_conf.cluster_name,
			       owner, &record->grant);
	/* A slice's name reaches other users: in Extra, in the next job and in the fabric's errors.
	 */
	for (uint32_t i = 0; slurm_conf.private_data & PRIVATE_DATA_JOBS && i < placement.n_slices;
	     i++)
		if (!tpu_owner_format_anonymous(slurm_conf.cluster_name,
						&record->grant.slices[i].name))
			return tpu_fail(err, TPU_NOT_NOW, "the kernel has no random numbers yet");
	tpu_warm_take_over(cluster, &placement, &record->grant);
	take_over_what_stands_ready(record);
	return TPU_OK;
}

static void export_grant(job_record_t *job, const struct tpu_job_record *record)
{
	const struct tpu_request *request = &record->request;

	tpu_slurm_setenv(job, "TPU_TOPOLOGY", "%s", tpu_shape_name(record->grant.shape).text);
	tpu_slurm_setenv(job, "TPUSLICE_NAME", "%s", record->grant.slices[0].name.text);
	tpu_slurm_setenv(job, "TPUSLICE_REQUESTED_TOPOLOGY", "%s",
			 tpu_shape_name(request->topology).text);
	tpu_slurm_setenv(job, "TPUSLICE_REQUESTED_SLICES",
			 request->min_slices == request->max_slices ? "%u" : "%u-%u",
			 request->min_slices, request->max_slices);
	/* sbatch wrote these into the environment before it could know the number of hosts. */
	if (job->batch_flag && job->details->num_tasks) {
		tpu_slurm_setenv(job, "SLURM_NTASKS", "%u", job->details->num_tasks);
		tpu_slurm_setenv(job, "SLURM_NPROCS", "%u", job->details->num_tasks);
	}
}

static void describe_grant(const struct tpu_grant *grant, struct tpu_attempt *attempt)
{
	struct tpu_text cubes = { 0 };

	*attempt = (struct tpu_attempt){
		.restart_count = grant->restart_count,
		.shape = grant->shape,
		.n_slices = grant->n_slices,
		.start = time(NULL),
	};
	for (uint32_t i = 0; i < grant->n_slices; i++)
		if (i == 0 || strcmp(grant->slices[i].cubes, grant->slices[i - 1].cubes) != 0)
			tpu_text_printf(&cubes, "%s%s", i ? "," : "", grant->slices[i].cubes);
	if (!tpu_copy(attempt->cubes, sizeof(attempt->cubes), tpu_text_peek(&cubes)))
		tpu_copy(attempt->cubes + sizeof(attempt->cubes) - sizeof("..."), sizeof("..."),
			 "...");
	tpu_text_clear(&cubes);
}

static void add_attempt(job_record_t *job, struct tpu_job_record *record)
{
	struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	char comment[TPU_ERROR_MAX];
	struct tpu_line reason;

	/* Slurm can still turn back after this hook, and try again later. */
	if (!attempt || attempt->restart_count != record->grant.restart_count)
		attempt = tpu_history_add(&record->history);
	describe_grant(&record->grant, attempt);
	reason = tpu_restart_reason(record);
	if (reason.text[0]) {
		tpu_slurm_setenv(job, "TPUSLICE_RESTART_REASON", "%s", reason.text);
		info("tpuslice: job %u: restart %u: %s", job->job_id, job->restart_cnt,
		     reason.text);
	}
	snprintf(comment, sizeof(comment), TPU_COMMENT_PREFIX "forming %s on %s",
		 tpu_attempt_size(attempt).text, attempt->cubes);
	tpu_job_comment(job, comment);
}

static enum tpu_status begin(job_record_t *job, struct tpu_job_record *record,
			     struct tpu_error *err)
{
	enum tpu_status status = tpu_job_record_read(job->admin_comment, record, err);

	if (status != TPU_OK)
		return status;
	if (!tpu_cluster())
		return tpu_fail(err, TPU_NOT_NOW, "%s", tpu_cluster_problem());
	status = grant_hosts(tpu_cluster(), job, record, err);
	if (status != TPU_OK)
		return status;
	tpu_claim_clear(&record->clearing);
	add_attempt(job, record);
	export_grant(job, record);
	tpu_slurm_require_all_nodes(job);
	tpu_slurm_forget_last_attempt(job);
	tpu_slurm_add_script_variable(job, TPU_GRANTED_VARIABLE "=1");
	tpu_attempt_execute(job, record, &(struct tpu_event){ .kind = TPU_EVENT_BEGAN });
	return TPU_OK;
}

int tpu_job_begin(job_record_t *job)
{
	struct tpu_job_record record;
	struct tpu_error err;
	enum tpu_status status;

	if (!tpu_job_record_present(job->admin_comment))
		return SLURM_SUCCESS;
	status = begin(job, &record, &err);
	tpu_job_record_clear(&record);
	if (status == TPU_OK)
		return SLURM_SUCCESS;
	error("tpuslice: job %u cannot start: %s", job->job_id, err.text);
	return SLURM_ERROR;
}
