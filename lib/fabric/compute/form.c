/* Forms slices step by step, all of them side by side. Each step skips what is already there. */
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/fabric/compute/journal.h"
#include "lib/fabric/compute/preflight.h"
#include "lib/fabric/compute/slice.h"
#include "lib/fabric/poll.h"

#define DESCRIPTION "Made and removed by tpuslice"

#define PLAIN_TRIES 3
#define RETRY_MS 500

/* Fills in the body of a new resource. */
typedef void body_filler(struct json_object *body, const struct tpu_slice *slice);

static void fill_policy(struct json_object *body, const struct tpu_slice *slice)
{
	struct json_object *workload = tpu_json_add_object(body, "workloadPolicy");

	tpu_json_set_string(workload, "type", "HIGH_THROUGHPUT");
	tpu_json_set_string(workload, "acceleratorTopology", tpu_shape_name(slice->shape).text);
}

static void fill_multi_mig(struct json_object *body, const struct tpu_slice *slice)
{
	char *link =
		tpu_region_link(tpu_place_of_pod(slice->pod), "resourcePolicies", slice->owner);

	tpu_json_set_string(tpu_json_add_object(body, "resourcePolicies"), "workloadPolicy", link);

	free(link);
}

/* Whether the fabric turned down this very request, rather than requests as such. */
static bool was_turned_down(const struct tpu_mutation *mutation)
{
	const struct tpu_http_call *call = &mutation->call;

	return call->error.code != TPU_OK && !call->limited &&
	       (mutation->outcome == TPU_OUTCOME_SETTLED || call->code >= 500);
}

static void suspect(const struct tpu_mutations *joins, uint16_t *suspects)
{
	for (size_t i = 0; i < joins->count; i++) {
		const struct tpu_mutation *join = &joins->items[i];

		if (was_turned_down(join) && tpu_is_super_slice(join->slice))
			suspects[join->cube] = UINT16_MAX;
		else if (was_turned_down(join))
			tpu_slice_mark_hosts(join->slice, suspects);
	}
}

/* If not, an outage has begun since the other cubes succeeded. */
static bool can_read(struct tpu_compute *compute, const struct tpu_slice *slice,
		     int64_t deadline_ms)
{
	struct tpu_http_call *read = tpu_alloc(1, sizeof(*read));
	bool can;

	*read = tpu_get_slice(compute, slice);
	tpu_http_run(compute->http, read, 1, deadline_ms, NULL);
	can = read->error.code == TPU_OK;
	tpu_http_calls_destroy(read, 1);
	return can;
}

/*
 * Repeats alone what has failed. With suspects, a cube or partition that fails where most succeed
 * is tried until the judge bears that out.
 */
static enum tpu_status run_patiently(struct tpu_compute *compute, struct tpu_mutations *mutations,
				     int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err)
{
	struct tpu_evidence evidence = { 0 };

	for (int n_tries = 1; tpu_journal_run(compute, mutations, deadline_ms, err) != TPU_OK;
	     n_tries++) {
		size_t n_succeeded = 0, n_turned_down = 0;

		for (size_t i = 0; i < mutations->count; i++) {
			n_succeeded += mutations->items[i].call.error.code == TPU_OK;
			n_turned_down += was_turned_down(&mutations->items[i]);
		}
		if (!n_turned_down || tpu_now_ms() + RETRY_MS >= deadline_ms)
			return err->code;
		if (!suspects || 2 * n_succeeded < mutations->count ||
		    !can_read(compute, mutations->items->slice, deadline_ms)) {
			if (err->code != TPU_UNAVAILABLE || n_tries == PLAIN_TRIES)
				return err->code;
		} else if (tpu_judge(&evidence, TPU_SAYS_DOUBT, false, tpu_now_ms()) ==
			   TPU_JUDGED_BROKEN) {
			suspect(mutations, suspects);
			return err->code = TPU_HARDWARE;
		}
		tpu_sleep_ms((int64_t)RETRY_MS * (n_tries - 1));
		tpu_mutations_renew(mutations);
	}
	return TPU_OK;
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
		char *url;

		if (!tpu_is_super_slice(slice) || (i && joins->items[i - 1].slice == slice))
			continue;
		body = json_object_new_object();
		tpu_json_set_string(body, "name", slice->owner);
		tpu_json_set_string(body, "description", DESCRIPTION);
		fill(body, slice);
		url = tpu_region_url(compute, tpu_place_of_pod(slice->pod), "%s", collection);
		tpu_mutations_add(&creations, slice, tpu_mutation_call("POST", url, body, NULL));
	}
	status = run_patiently(compute, &creations, deadline_ms, NULL, err);
	tpu_mutations_clear(&creations);
	return status;
}

/* TPU_TIMEOUT stands for "not yet", with the message to give if time runs out. */
static enum tpu_status check_active(const struct tpu_slice *slice, const struct tpu_http_call *read,
				    struct tpu_error *err)
{
	struct tpu_slice_view view;
	const char *partition;

	if (tpu_slice_view_parse(slice, read, &view, &partition, err) != TPU_OK)
		return err->code == TPU_TIMEOUT
			       ? tpu_error_prefix(err, "%s did not become active in time",
						  slice->owner)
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
	if (status == TPU_OK &&
	    (status = run_patiently(compute, &joins, deadline_ms, suspects, err)) == TPU_BAD_INPUT)
		status = err->code = TPU_HARDWARE;
	tpu_mutations_clear(&joins);
	return status == TPU_OK ? await_active(compute, slices, n_slices, deadline_ms, err)
				: status;
}
