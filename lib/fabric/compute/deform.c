/*
 * Takes slices apart in rounds: read each one, take the next step that its state calls for, wait.
 * Nothing but the fabric's state says where a killed deform had got to.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/compute/journal.h"
#include "lib/fabric/compute/slice.h"
#include "lib/fabric/poll.h"

#define MAX_FAILED_ROUNDS 3

struct teardown {
	const struct tpu_slice *slice;
	bool done;
	bool deactivated;
	bool multi_mig_deleted;
	bool deleting_policy;
	char pivot[64]; /* the member that was detached first */
	bool detached_rest;
	unsigned n_failed_rounds;
	struct tpu_evidence of_absence; /* from replies that list only part of its cube */
	struct tpu_error error;         /* the latest */
};

struct round {
	struct tpu_compute *compute;
	int64_t deadline_ms;
	bool unsure; /* an ACTIVATE may be in flight */
	struct tpu_mutations steps;
	bool must_wait;
};

/* A DEACTIVATE that overtakes its ACTIVATE reports success, and the slice forms all the same. */
static bool may_overtake(const struct round *round, const struct tpu_slice *slice,
			 enum tpu_slice_state state)
{
	return state == TPU_SLICE_FORMING &&
	       (round->unsure || !tpu_journal_has_room(round->compute, slice));
}

static void plan_sub_slice(struct round *round, struct teardown *teardown,
			   enum tpu_slice_state state, const char *partition)
{
	if (state == TPU_SLICE_ABSENT)
		teardown->done = true;
	else if (!*partition)
		teardown->done = tpu_judge(&teardown->of_absence, TPU_SAYS_DOUBT, false,
					   tpu_now_ms()) == TPU_JUDGED_BROKEN;
	else if (state != TPU_SLICE_DEFORMING && !may_overtake(round, teardown->slice, state))
		tpu_mutations_add(&round->steps, teardown->slice,
				  tpu_configure_call(round->compute, teardown->slice, partition,
						     "DEACTIVATE"));
	round->must_wait |= teardown->deactivated;
	teardown->deactivated = true;
}

static void plan_delete(struct round *round, const struct tpu_slice *slice, const char *collection)
{
	char *url = tpu_region_url(round->compute, tpu_place_of_pod(slice->pod), "%s/%s",
				   collection, slice->owner);

	tpu_mutations_add(&round->steps, slice, tpu_mutation_call("DELETE", url, NULL, NULL));
}

static void collect_member(struct json_object *item, void *groups)
{
	const char *link = tpu_json_string(tpu_json_member(item, "status", json_type_object),
					   "instanceGroupManager", "");

	if (*tpu_link_name(link))
		tpu_json_push(groups, json_object_new_string(tpu_link_name(link)));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(json_object_get_string(*(struct json_object *const *)a),
		      json_object_get_string(*(struct json_object *const *)b));
}

static bool has_left(const char *pivot, const struct json_object *groups)
{
	for (size_t i = 0; i < tpu_json_length(groups); i++)
		if (strcmp(tpu_name_at(groups, i), pivot) == 0)
			return false;
	return *pivot;
}

/*
 * A detach names no owner, so one that a killed deform left in flight could hit the cube's next
 * slice. With a requestId that follows from the multi-MIG, this deform waits for that very
 * operation instead of starting a second. A repeat needs a new id, or it would be ignored.
 */
static void plan_detaches(struct round *round, struct teardown *teardown,
			  const struct json_object *multi_mig, struct json_object *groups)
{
	const struct tpu_slice *slice = teardown->slice;
	bool needs_pivot = tpu_multi_mig_is_wired(multi_mig) && !has_left(teardown->pivot, groups);
	bool repeats = needs_pivot ? *teardown->pivot : teardown->detached_rest;
	char seed[256];

	snprintf(seed, sizeof(seed), "%s %s %s", slice->owner, tpu_json_string(multi_mig, "id", ""),
		 tpu_json_string(multi_mig, "creationTimestamp", ""));
	json_object_array_sort(groups, compare_names);
	for (size_t i = 0; i < tpu_json_length(groups); i++) {
		const char *group = tpu_name_at(groups, i);

		if (needs_pivot && !*teardown->pivot)
			tpu_copy(teardown->pivot, sizeof(teardown->pivot), group);
		if (!needs_pivot || strcmp(group, teardown->pivot) == 0)
			tpu_mutations_add(&round->steps, slice,
					  tpu_membership_call(round->compute, slice->pod, group,
							      NULL,
							      repeats || !multi_mig ? NULL : seed));
	}
	teardown->detached_rest |= !needs_pivot;
	round->must_wait |= repeats;
}

static enum tpu_status plan_multi_mig(struct round *round, struct teardown *teardown,
				      const struct json_object *multi_mig)
{
	const struct tpu_slice *slice = teardown->slice;
	struct json_object *groups = json_object_new_array();
	struct tpu_compute_list members = { .visit = collect_member, .context = groups };
	enum tpu_status status;

	members.url = tpu_region_url(round->compute, tpu_place_of_pod(slice->pod),
				     "multiMigs/%s/multiMigMembers", slice->owner);
	status = tpu_compute_read_lists(round->compute, &members, 1, round->deadline_ms,
					&teardown->error);
	if (status == TPU_OK && tpu_json_length(groups)) {
		plan_detaches(round, teardown, multi_mig, groups);
	} else if (status == TPU_OK) {
		round->must_wait |= teardown->multi_mig_deleted;
		teardown->multi_mig_deleted = true;
		plan_delete(round, slice, "multiMigs");
	}
	json_object_put(groups);
	return status;
}

/* A cube can be left pointing at a multi-MIG that is not found, and is useless until freed. */
static enum tpu_status find_stranded_cubes(struct round *round, struct teardown *teardown,
					   struct json_object *groups)
{
	const struct tpu_slice *slice = teardown->slice;
	struct tpu_http_call *reads = tpu_alloc(slice->n_hosts + 1, sizeof(*reads));
	enum tpu_status status = TPU_OK;

	for (size_t i = 0; i < slice->n_hosts; i++)
		if (!i || slice->hosts[i] / TPU_CUBE_HOSTS != slice->hosts[i - 1] / TPU_CUBE_HOSTS)
			reads[i] = tpu_get_cube(round->compute, slice->hosts[i] / TPU_CUBE_HOSTS);
	tpu_http_run(round->compute->http, reads, slice->n_hosts, round->deadline_ms, NULL);
	for (size_t i = 0; i < slice->n_hosts && status == TPU_OK; i++) {
		const struct tpu_cube *cube =
			&round->compute->inventory->cubes[slice->hosts[i] / TPU_CUBE_HOSTS];
		const char *link = tpu_json_string(reads[i].reply, "multiMig", "");

		if (reads[i].error.code != TPU_NOT_FOUND)
			status = tpu_pass_error(&reads[i].error, &teardown->error);
		if (strcmp(tpu_link_name(link), slice->owner) == 0)
			tpu_json_push(groups, json_object_new_string(cube->instance_group));
	}
	tpu_http_calls_destroy(reads, slice->n_hosts);
	return status;
}

/* The multi-MIG may exist all the same, so one cube goes first here too. */
static enum tpu_status plan_remains(struct round *round, struct teardown *teardown)
{
	struct json_object *groups = json_object_new_array();
	enum tpu_status status =
		teardown->multi_mig_deleted ? TPU_OK : find_stranded_cubes(round, teardown, groups);

	if (status == TPU_OK && tpu_json_length(groups)) {
		plan_detaches(round, teardown, NULL, groups);
	} else if (status == TPU_OK) {
		plan_delete(round, teardown->slice, "resourcePolicies");
		teardown->deleting_policy = true;
	}
	json_object_put(groups);
	return status;
}

static enum tpu_status plan(struct round *round, struct teardown *teardown,
			    const struct tpu_http_call *read)
{
	struct tpu_slice_view view;
	const char *partition;
	enum tpu_status status =
		tpu_slice_view_parse(teardown->slice, read, &view, &partition, &teardown->error);

	if (status != TPU_OK)
		return status;
	if (!tpu_is_super_slice(teardown->slice)) {
		plan_sub_slice(round, teardown, view.state, partition);
		return TPU_OK;
	}
	if (view.state == TPU_SLICE_DEFORMING)
		return TPU_OK;
	if (read->reply)
		return plan_multi_mig(round, teardown, read->reply);
	return plan_remains(round, teardown);
}

/* Takes in how the round went for one slice. */
static void review(struct round *round, struct teardown *teardown)
{
	bool failed = false;

	for (size_t i = 0; i < round->steps.count; i++) {
		const struct tpu_mutation *step = &round->steps.items[i];

		if (step->slice == teardown->slice && step->call.error.code != TPU_OK) {
			teardown->error = step->call.error;
			failed = true;
			/* It has had its retries, and may yet take effect. */
			teardown->done |= step->outcome != TPU_OUTCOME_SETTLED;
		}
	}
	round->must_wait |= failed;
	if (failed)
		teardown->done |= ++teardown->n_failed_rounds == MAX_FAILED_ROUNDS;
	else if (teardown->deleting_policy)
		teardown->done = true;
	teardown->deleting_policy = false;
}

/* Whether any slice is left. A slice that is done has its result in its error. */
static bool run_round(struct round *round, struct teardown *teardowns, struct tpu_http_call *reads,
		      size_t n_slices)
{
	struct tpu_error error;
	bool any_left = false;

	tpu_http_run(round->compute->http, reads, n_slices, round->deadline_ms, NULL);
	for (size_t i = 0; i < n_slices; i++) {
		if (teardowns[i].done)
			continue;
		if (plan(round, &teardowns[i], &reads[i]) == TPU_OK)
			teardowns[i].error.code = TPU_OK;
		else
			teardowns[i].done = true;
	}
	round->must_wait |= !round->steps.count;
	tpu_mutations_run(round->compute, &round->steps, round->deadline_ms, &error);
	for (size_t i = 0; i < n_slices; i++) {
		review(round, &teardowns[i]);
		if (teardowns[i].done)
			tpu_http_call_clear(&reads[i]);
		any_left |= !teardowns[i].done;
	}
	tpu_mutations_clear(&round->steps);
	return any_left;
}

static enum tpu_status conclude(const struct tpu_compute *compute, struct teardown *teardowns,
				size_t n_slices, struct tpu_error *err)
{
	struct tpu_error first = { 0 };

	for (size_t i = 0; i < n_slices; i++) {
		struct tpu_error *error = &teardowns[i].error;

		if (error->code != TPU_OK)
			tpu_error_set(error,
				      error->code == TPU_TIMEOUT || error->code == TPU_UNAVAILABLE
					      ? error->code
					      : TPU_IO,
				      "cannot deform %s: %s", teardowns[i].slice->owner,
				      error->text);
		else if (!teardowns[i].done)
			tpu_error_set(error, TPU_TIMEOUT, "%s was not deformed in time",
				      teardowns[i].slice->owner);
		else
			tpu_journal_forget(compute, teardowns[i].slice);
		tpu_keep_first_error(&first, error);
	}
	return tpu_pass_error(&first, err);
}

enum tpu_status tpu_compute_deform(void *self, const struct tpu_slice *slices, size_t n_slices,
				   int64_t deadline_ms, struct tpu_error *err)
{
	struct round round = { .compute = self, .deadline_ms = deadline_ms };
	struct teardown *teardowns = tpu_alloc(n_slices, sizeof(*teardowns));
	struct tpu_http_call *reads = tpu_alloc(n_slices, sizeof(*reads));
	enum tpu_status status =
		tpu_journal_settle(self, slices, n_slices, deadline_ms, &round.unsure, err);
	struct tpu_poll poll = tpu_poll_start(deadline_ms);

	if (status == TPU_OK) {
		for (size_t i = 0; i < n_slices; i++) {
			teardowns[i].slice = &slices[i];
			reads[i] = tpu_get_slice(self, &slices[i]);
		}
		while (run_round(&round, teardowns, reads, n_slices) &&
		       (!round.must_wait || tpu_poll_pause(&poll)))
			round.must_wait = false;
		status = conclude(self, teardowns, n_slices, err);
	}
	tpu_http_calls_destroy(reads, n_slices);
	free(teardowns);
	return status;
}
