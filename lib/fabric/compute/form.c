/* Forms slices step by step, all of them side by side. Each step skips what is already there. */
#include <stdlib.h>

#include "lib/fabric/compute/journal.h"
#include "lib/fabric/compute/preflight.h"
#include "lib/fabric/compute/slice.h"
#include "lib/fabric/poll.h"

#define DESCRIPTION "Made and removed by tpuslice"

/* Fills in the body of a new resource. */
typedef bool body_filler(struct json_object *body, const struct tpu_slice *slice);

static bool fill_policy(struct json_object *body, const struct tpu_slice *slice)
{
	struct json_object *workload = tpu_json_add_object(body, "workloadPolicy");

	tpu_json_set_string(workload, "type", "HIGH_THROUGHPUT");
	tpu_json_set_string(workload, "acceleratorTopology", tpu_shape_name(slice->shape).text);
	return true;
}

static bool fill_multi_mig(struct json_object *body, const struct tpu_slice *slice)
{
	char *link =
		tpu_region_link(tpu_place_of_pod(slice->pod), "resourcePolicies", slice->owner);

	tpu_json_set_string(tpu_json_add_object(body, "resourcePolicies"), "workloadPolicy", link);

	free(link);
	return true;
}

/* Makes a resource for each super-slice that still has cubes to attach. */
static enum tpu_status create_each(struct tpu_compute *compute, const struct tpu_mutations *joins,
				   const char *collection, body_filler *fill, int64_t deadline_ms,
				   struct tpu_error *err)
{
	struct tpu_mutations creations = { 0 };
	enum tpu_status status;

	for (size_t i = 0; i < joins->count; i++) {
		const struct tpu_slice *slice = joins->items[i].slice;
		struct json_object *body;
		char *url = NULL;

		if (!tpu_is_super_slice(slice) || (i && joins->items[i - 1].slice == slice))
			continue;
		body = json_object_new_object();
		tpu_json_set_string(body, "name", slice->owner);
		tpu_json_set_string(body, "description", DESCRIPTION);
		if (fill(body, slice))
			url = tpu_region_url(compute, tpu_place_of_pod(slice->pod), "%s",
					     collection);
		tpu_mutations_add(&creations, slice, tpu_mutation_call("POST", url, body, NULL));
	}
	status = tpu_journal_run(compute, &creations, deadline_ms, err);
	tpu_mutations_clear(&creations);
	return status;
}

/* Whether the fabric turned down this very request, rather than requests as such. */
static bool was_turned_down(const struct tpu_mutation *join)
{
	enum tpu_status status = join->call.error.code;

	return status == TPU_BAD_INPUT || status == TPU_CONFLICT || status == TPU_NOT_FOUND ||
	       (status == TPU_IO && join->call.code >= 500);
}

/* A cube or partition is suspect only if it failed where most succeeded. */
static enum tpu_status suspect_joins(const struct tpu_mutations *joins, enum tpu_status status,
				     uint16_t *suspects, struct tpu_error *err)
{
	size_t n_succeeded = 0;

	for (size_t i = 0; i < joins->count; i++)
		n_succeeded += joins->items[i].call.error.code == TPU_OK;
	for (size_t i = 0; i < joins->count; i++) {
		const struct tpu_mutation *join = &joins->items[i];

		if (!was_turned_down(join))
			continue;
		if (status != TPU_HARDWARE)
			status = tpu_fail(err, TPU_HARDWARE, "%s", join->call.error.text);
		if (2 * n_succeeded < joins->count)
			break;
		if (tpu_is_super_slice(join->slice))
			suspects[join->cube] = UINT16_MAX;
		else
			tpu_slice_mark_hosts(join->slice, suspects);
	}
	return status;
}

/* TPU_TIMEOUT stands for "not yet", with the message to give if time runs out. */
static enum tpu_status check_active(const struct tpu_slice *slice, const struct tpu_http_call *read,
				    struct tpu_error *err)
{
	struct tpu_slice_view view;
	const char *partition;

	if (tpu_slice_view_parse(slice, read, &view, &partition, err) != TPU_OK)
		return tpu_may_pass(read)
			       ? tpu_fail(err, TPU_TIMEOUT, "%s did not become active in time: %s",
					  slice->owner, err->text)
			       : err->code;
	if (tpu_check_formed(slice, view.state, view.message, err) != TPU_OK)
		return err->code;
	if (view.shape.n_axes && !tpu_shape_equal(view.shape, slice->shape))
		return tpu_fail(err, TPU_NOT_NOW, "%s is formed as %s", slice->owner,
				tpu_shape_name(view.shape).text);
	return TPU_OK;
}

static enum tpu_status await_active(struct tpu_compute *compute, const struct tpu_slice *slices,
				    size_t n_slices, int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_http_call *reads = tpu_alloc(n_slices, sizeof(*reads));
	struct tpu_poll poll = tpu_poll_start(deadline_ms);
	enum tpu_status status;

	for (size_t i = 0; i < n_slices; i++)
		reads[i] = tpu_get_slice(compute, &slices[i]);
	/* Those already active are read again, since one may fail while another forms. */
	do {
		status = TPU_OK;
		tpu_http_run(compute->http, reads, n_slices, deadline_ms, NULL);
		for (size_t i = 0; i < n_slices && (!status || status == TPU_TIMEOUT); i++) {
			struct tpu_error next;

			if (check_active(&slices[i], &reads[i], &next) != TPU_OK)
				status = tpu_pass_error(&next, err);
		}
	} while (status == TPU_TIMEOUT && tpu_poll_pause(&poll));
	tpu_http_calls_destroy(reads, n_slices);
	return status;
}

enum tpu_status tpu_compute_form(void *self, const struct tpu_slice *slices, size_t n_slices,
				 int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err)
{
	struct tpu_compute *compute = self;
	struct tpu_mutations joins = { 0 };
	bool unsure;
	enum tpu_status status =
		tpu_journal_settle(compute, slices, n_slices, deadline_ms, &unsure, err);

	if (status == TPU_OK)
		status = tpu_compute_preflight(compute, slices, n_slices, deadline_ms, &joins,
					       suspects, err);
	if (status == TPU_OK)
		status = create_each(compute, &joins, "resourcePolicies", fill_policy, deadline_ms,
				     err);
	if (status == TPU_OK)
		status =
			create_each(compute, &joins, "multiMigs", fill_multi_mig, deadline_ms, err);
	if (status == TPU_OK && (status = tpu_journal_run(compute, &joins, deadline_ms, err)))
		status = suspect_joins(&joins, status, suspects, err);
	tpu_mutations_clear(&joins);
	return status == TPU_OK ? await_active(compute, slices, n_slices, deadline_ms, err)
				: status;
}
