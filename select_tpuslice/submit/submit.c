#include "select_tpuslice/submit/submit.h"

#include "select_tpuslice/state/cluster.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/submit/admission.h"

#define CHIP_GRES "tpuchip"

/* What spank_tpu passed on, or what someone forged in its place. Slurm may add the prefix. */
static const char *passed_text(const job_desc_msg_t *submission, const char *prefix)
{
	for (uint32_t i = 0; i < submission->spank_job_env_size; i++) {
		const char *variable = submission->spank_job_env[i];

		if (variable && tpu_starts_with(variable, "SPANK_"))
			variable += strlen("SPANK_");
		if (variable && tpu_starts_with(variable, prefix))
			return variable + strlen(prefix);
	}
	return NULL;
}

static enum tpu_status read_request(const job_desc_msg_t *submission, struct tpu_request *request,
				    bool *found, struct tpu_error *err)
{
	const char *options = passed_text(submission, TPU_REQUEST_VARIABLE "=");
	bool in_options = false;

	*found = false;
	if (tpu_comment_is_request(submission->comment) &&
	    tpu_request_parse(request, submission->comment, found, err) != TPU_OK)
		return tpu_error_prefix(err, "in --comment");
	if (!options || !*options)
		return TPU_OK;
	if (tpu_request_parse(request, options, &in_options, err) != TPU_OK)
		return err->code;
	if (!in_options)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"the TPU request '%.60s' is garbled; write it as --tpu-topology=SHAPE",
			options);
	*found = true;
	return TPU_OK;
}

static struct tpu_counts given_counts(const job_desc_msg_t *submission)
{
	struct tpu_counts counts = tpu_counts_of(submission);

	/* Given only --ntasks-per-node, sbatch assumes one node and derives the tasks from that. */
	if (submission->script && counts.n_tasks == counts.tasks_per_node && !counts.max_nodes)
		counts.n_tasks = 0;
	/* Of a range of nodes, it takes the lower count. */
	if (submission->script && counts.max_nodes > counts.min_nodes &&
	    counts.n_tasks == (uint64_t)counts.min_nodes * counts.tasks_per_node)
		counts.n_tasks = 0;
	return counts;
}

/* Launchers write --nodes=1 or -n 1 whatever the job. Tasks on that one node are for each host. */
static bool counts_one(struct tpu_counts counts)
{
	return counts.max_nodes == 1 || (!counts.max_nodes && counts.n_tasks == 1);
}

static void drop_counts_of_one(job_desc_msg_t *submission, struct tpu_counts *counts)
{
	if (!counts_one(*counts))
		return;
	if (counts->n_tasks && !counts->tasks_per_node && counts->n_tasks < NO_VAL16)
		counts->tasks_per_node = submission->ntasks_per_node = counts->n_tasks;
	counts->min_nodes = counts->max_nodes = counts->n_tasks = 0;
}

static uint32_t min_hosts(const struct tpu_job_record *record)
{
	return record->target.min_slices *
	       tpu_shape_hosts(record->target.shape, record->chips_per_host);
}

static void size_job(job_desc_msg_t *submission, const struct tpu_job_record *record,
		     struct tpu_counts counts)
{
	uint64_t n_cpus;

	submission->min_nodes = min_hosts(record);
	submission->max_nodes = tpu_record_most_hosts(record);
	submission->shared = JOB_SHARED_NONE;
	if (counts.tasks_per_node && !counts.n_tasks)
		submission->num_tasks = counts.tasks_per_node * submission->min_nodes;
	else if (!counts.n_tasks)
		submission->num_tasks = NO_VAL;
	n_cpus = submission->min_nodes;
	if (submission->overcommit == NO_VAL8 || !submission->overcommit)
		n_cpus =
			(uint64_t)(submission->num_tasks == NO_VAL ? submission->min_nodes
								   : submission->num_tasks) *
			(submission->cpus_per_task == NO_VAL16 ? 1
							       : MAX(submission->cpus_per_task, 1));
	if (submission->min_cpus == NO_VAL || submission->min_cpus < n_cpus)
		submission->min_cpus = MIN(n_cpus, INT32_MAX);
}

/* So that limits in chips see the job at submission, and not only once it has hosts. */
static void ask_for_chips(job_desc_msg_t *submission, const struct tpu_job_record *record)
{
	if (xstrstr(slurm_conf.accounting_storage_tres, "gres/" CHIP_GRES) &&
	    !xstrstr(submission->tres_per_node, CHIP_GRES))
		xstrfmtcat(submission->tres_per_node, "%s" TPU_GRES_PREFIX CHIP_GRES ":%u",
			   submission->tres_per_node ? "," : "", record->chips_per_host);
}

/* A TPU job need not name a partition when only one could serve it. */
static void route_to_tpus(job_desc_msg_t *submission, struct tpu_job_scope *scope)
{
	if (submission->partition || submission->reservation ||
	    tpu_partitions_kind(scope) >= TPU_PARTITIONS_MIXED)
		return;
	submission->partition = xstrdup(tpu_only_partition());
	scope->partitions = submission->partition;
}

static enum tpu_status settle_restarts(job_desc_msg_t *submission, struct tpu_request *request,
				       struct tpu_error *err)
{
	bool is_later_component =
		submission->het_job_offset && submission->het_job_offset != NO_VAL;

	if (request->restarts.lists_statuses && !request->restarts.max)
		return tpu_fail(err, TPU_BAD_INPUT, "--tpu-restart-on needs --tpu-max-restarts");
	if (request->restarts.max &&
	    (!submission->script || !submission->requeue || is_later_component))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"--tpu-max-restarts restarts the batch script, so it needs sbatch without "
			"--no-requeue, and the script's own component");
	if (request->movable &&
	    (!submission->script || !submission->requeue || submission->het_job_offset != NO_VAL))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"--tpu-movable restarts the job, so it needs sbatch without --no-requeue, "
			"and no heterogeneous job");
	/* The job's own options say that it can be restarted, whatever JobRequeue assumes. */
	if (submission->script && submission->requeue == NO_VAL16 &&
	    (request->restarts.max || request->regrow || request->movable ||
	     request->fallback.mode > TPU_FALLBACK_NONE))
		submission->requeue = 1;
	if (!request->watchdog_s && submission->script && tpu_cluster())
		request->watchdog_s = tpu_cluster()->config->default_watchdog_s;
	return TPU_OK;
}

static enum tpu_status submit(job_desc_msg_t *submission, struct tpu_error *err)
{
	struct tpu_job_scope scope = { submission->partition, submission->reservation,
				       submission->exc_nodes, submission->req_nodes,
				       submission->task_dist };
	const char *waiter = passed_text(submission, TPU_WAITER_VARIABLE "=");
	struct tpu_counts counts = given_counts(submission);
	struct tpu_request request = { 0 };
	struct tpu_job_record record;
	enum tpu_status status;
	bool has_request;

	/* Only this code makes records, whatever an admin or a site's plugin put there. */
	if (tpu_job_record_present(submission->admin_comment))
		tpu_comment_set_record(&submission->admin_comment, NULL);
	status = read_request(submission, &request, &has_request, err);
	if (status != TPU_OK)
		return status;
	if (has_request && submission->script &&
	    passed_text(submission, TPU_IGNORE_COUNTS_VARIABLE "="))
		drop_counts_of_one(submission, &counts);
	if (has_request)
		route_to_tpus(submission, &scope);
	else if (!counts.min_nodes || tpu_partitions_kind(&scope) != TPU_PARTITIONS_OF_TPUS)
		return tpu_admit_plain_job(&scope, err);
	if (submission->contiguous && submission->contiguous != NO_VAL16)
		return tpu_fail(err, TPU_BAD_INPUT,
				"a slice is joined whatever its hosts' names; drop --contiguous");
	if (tpu_slurm_lists_sizes(submission))
		return tpu_fail(err, TPU_BAD_INPUT,
				"a TPU job takes no list in --nodes; write --tpu-slices=MIN-MAX or "
				"--tpu-topology=SHAPE,...");
	/* Counts that the user spelt out are not the site's to shrink. */
	if (request.fallback.mode == TPU_FALLBACK_UNSET && (counts.max_nodes || counts.n_tasks))
		request.fallback.mode = TPU_FALLBACK_NONE;
	status = settle_restarts(submission, &request, err);
	if (status == TPU_OK)
		status = tpu_admit_job(&scope, &request, counts, &record, err);
	if (status == TPU_BAD_INPUT && submission->script && counts_one(counts) &&
	    strstr(err->text, "; drop --n"))
		return tpu_fail(err, status,
				"%s (for a launcher that cannot, set " TPU_IGNORE_COUNTS_VARIABLE
				"=yes)",
				err->text);
	if (status != TPU_OK)
		return status;
	/* Unaided by spank_tpu, srun has fixed its task count for one node, and would run short. */
	if (counts.tasks_per_node && counts.n_tasks == counts.tasks_per_node && !counts.max_nodes &&
	    min_hosts(&record) > 1)
		return tpu_fail(err, TPU_BAD_INPUT,
				"with the request in a comment, --ntasks-per-node needs --nodes=%u",
				min_hosts(&record));
	record.waiter = waiter ? strtoul(waiter, NULL, 10) : 0;
	size_job(submission, &record, counts);
	ask_for_chips(submission, &record);
	tpu_comment_set_record(&submission->admin_comment, &record);
	return TPU_OK;
}

int tpu_job_submit(job_desc_msg_t *submission, char **message)
{
	struct tpu_error err;

	if (xstrstr(submission->comment, "tpu-topology") &&
	    !tpu_comment_is_request(submission->comment) &&
	    !passed_text(submission, TPU_REQUEST_VARIABLE "="))
		xstrfmtcat(*message,
			   "%stpuslice: --comment holds more than options, so it is no "
			   "TPU request",
			   *message ? "\n" : "");
	return submit(submission, &err) == TPU_OK ? SLURM_SUCCESS : tpu_refuse(&err, message);
}

bool tpu_submission_size(job_desc_msg_t *submission, char *partition)
{
	struct tpu_job_scope scope = { .partitions = partition };
	struct tpu_request request = { 0 };
	struct tpu_job_record record;
	struct tpu_error err;
	bool has_request;

	if (read_request(submission, &request, &has_request, &err) != TPU_OK || !has_request)
		return true;
	/* Counts that contradict the shape are refused later, unless the site's plugins mend them.
	 */
	if (tpu_admit_job(&scope, &request, given_counts(submission), &record, &err) != TPU_OK &&
	    tpu_admit_job(&scope, &request, (struct tpu_counts){ 0 }, &record, &err) != TPU_OK)
		return false;
	size_job(submission, &record, given_counts(submission));
	return true;
}
