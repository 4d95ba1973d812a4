#include "select_tpuslice/submit/modify.h"

#include "lib/model/inventory/hostlist.h"
#include "select_tpuslice/attempt/events.h"
#include "select_tpuslice/attempt/executor.h"
#include "select_tpuslice/schedule/notes.h"
#include "select_tpuslice/slurm/jobs.h"
#include "select_tpuslice/slurm/resize.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/state/occupancy.h"
#include "select_tpuslice/submit/admission.h"

static struct tpu_job_scope scope_after(const job_desc_msg_t *update, const job_record_t *job)
{
	return (struct tpu_job_scope){
		.partitions = update->partition ? update->partition : job->partition,
		.excluded_nodes = update->exc_nodes ? update->exc_nodes : job->details->exc_nodes,
		.required_nodes = update->req_nodes ? update->req_nodes : job->details->req_nodes,
		.distribution = job->details->task_dist,
	};
}

/* A new task count must agree with the tasks per host that the job has. */
static struct tpu_counts counts_after(const job_desc_msg_t *update, const job_record_t *job)
{
	struct tpu_counts counts = tpu_counts_of(update);

	if (counts.n_tasks && !counts.tasks_per_node)
		counts.tasks_per_node = tpu_job_tasks_per_host(job);
	return counts;
}

/* Slurm applies the rest of an update after this plugin, and could undo what makes a slice. */
static enum tpu_status guard_settings(const job_desc_msg_t *update, bool reshapes,
				      struct tpu_error *err)
{
	if ((update->shared != NO_VAL16 && update->shared != JOB_SHARED_NONE) ||
	    (update->contiguous != NO_VAL16 && update->contiguous))
		return tpu_fail(err, TPU_BAD_INPUT,
				"a slice's hosts are exclusive and need not be contiguous");
	if (reshapes && update->ntasks_per_node != NO_VAL16 && update->num_tasks == NO_VAL)
		return tpu_fail(err, TPU_BAD_INPUT,
				"with a new TPU request, TasksPerNode needs NumTasks too");
	return TPU_OK;
}

/* The new options go on top of the old, but a new size replaces the old one in either spelling. */
static enum tpu_status merge_request(const job_record_t *job, const char *comment,
				     struct tpu_request *request, struct tpu_error *err)
{
	const struct tpu_job_record *old = tpu_job_peek(job);
	bool has_size =
		request->topology.n_axes || request->type_chips || request->type_shape.n_axes;
	bool found;

	if (!old)
		return TPU_OK;
	*request = old->request;
	if (has_size)
		tpu_request_set_shapes(request, &(struct tpu_shapes){ .count = 1 });
	return tpu_request_parse(request, comment, &found, err);
}

static bool asks_for_less(const struct tpu_request *request, const struct tpu_request *old)
{
	return request->generation == old->generation && request->max_slices <= old->max_slices &&
	       tpu_shape_chips(request->topology) <= tpu_shape_chips(old->topology);
}

static enum tpu_status reshape(const job_desc_msg_t *update, job_record_t *job,
			       struct tpu_request *request, struct tpu_error *err)
{
	struct tpu_job_scope scope = scope_after(update, job);
	struct tpu_job_record record = { 0 };
	struct tpu_job_record admitted;
	enum tpu_status status;

	if (!IS_JOB_PENDING(job) || IS_JOB_COMPLETING(job))
		return tpu_fail(err, TPU_BAD_INPUT, "only a pending job's TPU request can change");
	if (tpu_job_peek(job) && tpu_job_record_is_handed(tpu_job_peek(job)))
		return tpu_fail(err, TPU_BAD_INPUT, "the job has its hosts, and is about to start");
	status = merge_request(job, update->comment, request, err);
	if (status == TPU_OK)
		status = tpu_admit_job(&scope, request, counts_after(update, job), &admitted, err);
	if (status == TPU_OK && tpu_job_record_present(job->admin_comment))
		status = tpu_job_record_read(job->admin_comment, &record, err);
	if (status != TPU_OK)
		return status;
	if (record.history.count && !asks_for_less(&admitted.request, &record.request))
		tpu_attempt_execute(job, &record,
				    &(struct tpu_event){ .kind = TPU_EVENT_ENLARGED });
	record.request = admitted.request;
	record.chips_per_host = admitted.chips_per_host;
	record.target = admitted.target;
	tpu_claim_clear(&record.clearing);
	tpu_attempt_store(job, &record);
	tpu_slurm_make_exclusive(job);
	tpu_job_resize(job, &record);
	tpu_job_record_clear(&record);
	return TPU_OK;
}

static enum tpu_status guard_slice(const job_desc_msg_t *update, const job_record_t *job,
				   const struct tpu_job_record *record, struct tpu_error *err)
{
	struct tpu_job_scope scope = scope_after(update, job);
	struct tpu_counts counts = counts_after(update, job);
	struct tpu_request request = record->request;
	struct tpu_job_record admitted;
	bool resizes = update->min_nodes != NO_VAL || update->max_nodes != NO_VAL;

	if (!IS_JOB_PENDING(job)) {
		if (resizes || update->req_nodes)
			return tpu_fail(
				err, TPU_BAD_INPUT,
				"a running slice cannot be resized; requeue the job and set "
				"Comment=tpu-topology=SHAPE");
		return TPU_OK;
	}
	if (resizes && (counts.min_nodes != job->details->min_nodes ||
			(counts.max_nodes && counts.max_nodes != job->details->max_nodes)))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"the node count follows from the shape; set Comment=tpu-topology=SHAPE");
	if (!counts.n_tasks && !counts.tasks_per_node && !update->partition && !update->exc_nodes &&
	    !update->req_nodes)
		return TPU_OK;
	if (!counts.n_tasks)
		counts.n_tasks = job->details->num_tasks;
	tpu_request_set_shapes(&request, &(struct tpu_shapes){ 1, { record->target.shape } });
	request.min_slices = record->target.min_slices;
	request.max_slices = record->target.max_slices;
	request.fallback = (struct tpu_fallback){ 0 };
	return tpu_admit_job(&scope, &request, counts, &admitted, err);
}

static enum tpu_status modify(job_desc_msg_t *update, job_record_t *job,
			      struct tpu_request *request, struct tpu_error *err)
{
	struct tpu_job_scope scope = scope_after(update, job);
	const struct tpu_job_record *record;
	enum tpu_status status = TPU_OK;

	if ((request || tpu_job_peek(job)) && guard_settings(update, request, err) != TPU_OK)
		return err->code;
	if (request)
		status = reshape(update, job, request, err);
	else if ((record = tpu_job_peek(job)))
		status = guard_slice(update, job, record, err);
	else if (update->partition && !tpu_job_record_present(job->admin_comment))
		status = tpu_admit_plain_job(&scope, err);
	/* The new request has taken up NumNodes, which may be wider than the shape allows. */
	if (request)
		update->min_nodes = update->max_nodes = NO_VAL;
	/* The record has the request. A comment that says something else is the user's, and stays.
	 */
	if (request && status == TPU_OK && job->comment && *job->comment &&
	    !tpu_comment_is_request(job->comment))
		xfree(update->comment);
	/* An admin's new AdminComment replaces the site's part of it, and never the record. */
	if (status == TPU_OK && update->admin_comment)
		tpu_comment_set_record(&update->admin_comment, tpu_job_peek(job));
	return status;
}

/* A restart that its owner caused is first in the queue only for the place that it had. */
static void end_own_restart(const job_desc_msg_t *update, job_record_t *job)
{
	struct tpu_job_record record;

	if (!(update->partition || update->qos || update->reservation || update->exc_nodes ||
	      update->req_nodes || update->features) ||
	    !tpu_attempt_open(job, &record))
		return;
	if (record.history.count &&
	    tpu_cause_is(tpu_history_back(&record.history, 0)->cause, TPU_SAME_LIMIT))
		tpu_attempt_execute(job, &record,
				    &(struct tpu_event){ .kind = TPU_EVENT_ENLARGED });
	tpu_job_record_clear(&record);
}

/* An owner may ask for a move, and say that a job with a watchdog hangs. Nothing else of the patch
 * is believed. */
static bool narrow_to_owners_word(const job_record_t *job, struct tpu_patch *patch)
{
	const struct tpu_job_record *record = tpu_job_peek(job);
	struct tpu_patch word = { patch->restart_count, patch->cause, .hung_s = patch->hung_s };
	struct tpu_names suspects = { 0 };

	tpu_copy(word.detail, sizeof(word.detail), patch->detail);
	if (*patch->suspects &&
	    tpu_hostlist_expand(patch->suspects, job->node_cnt, &suspects, NULL) == TPU_OK &&
	    suspects.count)
		tpu_copy(word.suspects, sizeof(word.suspects), patch->suspects);
	for (size_t i = 0; i < suspects.count; i++) {
		const node_record_t *node = find_node_record(suspects.items[i]);

		if (!node || !job->node_bitmap || !bit_test(job->node_bitmap, node->index))
			word.suspects[0] = '\0';
	}
	tpu_names_clear(&suspects);
	*patch = word;
	return word.cause == TPU_CAUSE_MOVE ||
	       (word.cause == TPU_CAUSE_HANG && record && record->request.watchdog_s);
}

static void take_note(const struct tpu_note *note)
{
	if (note->handed.hosts)
		tpu_attempt_hand_over(find_job_record(note->job_id), &note->handed);
	else
		tpu_note_take(note);
}

/* A patch or notes, from tpuslice's own programs. */
static int take_message(char **text, job_record_t *job, uint32_t uid, char **message)
{
	bool is_admin = validate_super_user(uid);
	enum tpu_status status = TPU_NOT_FOUND;
	struct tpu_patch patch;
	struct tpu_error err;

	if (!is_admin && uid != job->user_id)
		return ESLURM_ACCESS_DENIED;
	if (is_admin)
		status = tpu_notes_read(*text, take_note, &err);
	/* The job only carried the notes, so Slurm need not go on to update it. */
	if (status == TPU_OK)
		return SLURM_NO_CHANGE_IN_DATA;
	if (status != TPU_NOT_FOUND || tpu_patch_read(*text, &patch, &err) != TPU_OK)
		return is_admin ? tpu_refuse(&err, message) : ESLURM_ACCESS_DENIED;
	if (!is_admin && !narrow_to_owners_word(job, &patch))
		return ESLURM_ACCESS_DENIED;
	xfree(*text);
	return tpu_attempt_patch(job, &patch);
}

int tpu_job_modify(job_desc_msg_t *update, job_record_t *job, uint32_t uid, char **message)
{
	bool is_stranger = uid != job->user_id && !validate_operator(uid);
	struct tpu_request request = { 0 };
	bool has_request = false;
	struct tpu_error err;

	/* A new time limit moves the job's end. */
	tpu_occupancy_outdate();
	if (!job->details)
		return SLURM_SUCCESS;
	if (update->admin_comment && tpu_starts_with(update->admin_comment, TPU_PATCH_PREFIX))
		return take_message(&update->admin_comment, job, uid, message);
	/* Slurm lets no owner's AdminComment reach this plugin. */
	if (update->exc_nodes && tpu_starts_with(update->exc_nodes, TPU_PATCH_PREFIX))
		return take_message(&update->exc_nodes, job, uid, message);
	if (tpu_comment_is_request(update->comment) &&
	    tpu_request_parse(&request, update->comment, &has_request, &err) != TPU_OK)
		return tpu_refuse(&err, message);
	/* Slurm has yet to check whose job it is, and the cause of a refusal names its shape. */
	if (has_request && is_stranger)
		return ESLURM_ACCESS_DENIED;
	if (modify(update, job, has_request ? &request : NULL, &err) != TPU_OK)
		return is_stranger ? ESLURM_ACCESS_DENIED : tpu_refuse(&err, message);
	if (!is_stranger)
		end_own_restart(update, job);
	return SLURM_SUCCESS;
}

void tpu_update_size(job_desc_msg_t *update, const job_record_t *job)
{
	struct tpu_request request = { 0 };
	struct tpu_job_record record;
	struct tpu_job_scope scope;
	struct tpu_error err;
	uint32_t slice_hosts;
	bool has_request;

	if (!job->details || !tpu_comment_is_request(update->comment) ||
	    tpu_request_parse(&request, update->comment, &has_request, &err) != TPU_OK ||
	    !has_request)
		return;
	scope = scope_after(update, job);
	if (merge_request(job, update->comment, &request, &err) != TPU_OK ||
	    tpu_admit_job(&scope, &request, counts_after(update, job), &record, &err) != TPU_OK)
		return;
	slice_hosts = tpu_shape_hosts(record.target.shape, record.chips_per_host);
	update->min_nodes = record.target.min_slices * slice_hosts;
	update->max_nodes = record.target.max_slices * slice_hosts;
}
