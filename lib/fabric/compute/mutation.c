#include "lib/fabric/compute/mutation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "lib/base/random.h"
#include "lib/base/text.h"
#include "lib/fabric/poll.h"
#include "lib/fabric/reply.h"

struct tpu_mutation *tpu_mutations_add(struct tpu_mutations *mutations,
				       const struct tpu_slice *slice, struct tpu_http_call call)
{
	struct tpu_mutation *items =
		tpu_resize(mutations->items, mutations->count + 1, sizeof(*items));

	mutations->items = items;
	items[mutations->count] = (struct tpu_mutation){ .slice = slice, .call = call };
	return &items[mutations->count++];
}

void tpu_mutations_clear(struct tpu_mutations *mutations)
{
	for (size_t i = 0; i < mutations->count; i++)
		tpu_http_call_clear(&mutations->items[i].call);
	free(mutations->items);
	*mutations = (struct tpu_mutations){ 0 };
}

static char *with_request_id(const char *url, const char *seed)
{
	uint64_t bits[2];

	if (seed) {
		struct tpu_random of_url = { tpu_hash(url) }, of_seed = { tpu_hash(seed) };

		for (size_t i = 0; i < TPU_COUNT(bits); i++)
			bits[i] = tpu_random_next(&of_url) + tpu_random_next(&of_seed);
	} else if (getrandom(bits, sizeof(bits), 0) != sizeof(bits)) {
		return NULL;
	}
	return tpu_format("%s?requestId=%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-8%03" PRIx64
			  "-%012" PRIx64,
			  url, bits[0] >> 32, bits[0] >> 16 & 0xffff, bits[0] & 0xfff,
			  bits[1] >> 52, bits[1] & 0xffffffffffff);
}

void tpu_mutations_renew(struct tpu_mutations *mutations)
{
	for (size_t i = 0; i < mutations->count; i++) {
		struct tpu_mutation *mutation = &mutations->items[i];
		char *url = mutation->call.url;

		if (mutation->outcome != TPU_OUTCOME_SETTLED || mutation->call.error.code == TPU_OK)
			continue;
		url[strcspn(url, "?")] = '\0';
		mutation->call.url = tpu_allocated(with_request_id(url, NULL));
		mutation->outcome = TPU_OUTCOME_UNKNOWN;
		free(url);
	}
}

struct tpu_http_call tpu_mutation_call(const char *method, char *url, struct json_object *body,
				       const char *seed)
{
	const char *text = body ? tpu_json_text(body) : NULL;
	struct tpu_http_call call = { .method = method, .body = tpu_strdup(text) };

	if (url && (call.body || strcmp(method, "DELETE") == 0))
		call.url = with_request_id(url, seed);
	json_object_put(body);
	free(url);
	return call;
}

struct tpu_http_call tpu_configure_call(const struct tpu_compute *compute,
					const struct tpu_slice *slice, const char *partition,
					const char *action)
{
	const struct tpu_cube *cube = &compute->inventory->cubes[slice->hosts[0] / TPU_CUBE_HOSTS];
	struct json_object *body = json_object_new_object();
	struct json_object *entry = tpu_json_add_object(
		tpu_json_add_object(body, "acceleratorTopologyConfigurations"), partition);
	char *url;

	tpu_json_set_string(entry, "action", action);
	tpu_json_set_string(entry, "externalId", slice->owner);
	url = tpu_zone_url(compute, tpu_place_of_pod(slice->pod),
			   "instanceGroupManagers/%s/configureAcceleratorTopologies",
			   cube->instance_group);
	return tpu_mutation_call("POST", url, body, NULL);
}

struct tpu_http_call tpu_membership_call(const struct tpu_compute *compute,
					 const struct tpu_pod *pod, const char *group,
					 const char *multi_mig, const char *seed)
{
	struct tpu_place place = tpu_place_of_pod(pod);
	char *link = multi_mig ? tpu_region_link(place, "multiMigs", multi_mig) : NULL;
	struct json_object *body = json_object_new_object();
	char *url;

	if (multi_mig)
		tpu_json_set_string(body, "multiMig", link);
	else
		tpu_json_set_null(body, "multiMig");
	url = tpu_zone_url(compute, place, "instanceGroupManagers/%s", group);
	free(link);
	return tpu_mutation_call("PATCH", url, body, seed);
}

static void settle(struct tpu_mutation *mutation)
{
	struct tpu_http_call *call = &mutation->call;
	bool creates = strstr(call->url, "/regions/") && strcmp(call->method, "POST") == 0;
	bool deletes = strcmp(call->method, "DELETE") == 0;

	mutation->outcome = TPU_OUTCOME_SETTLED;
	if ((creates && call->error.code == TPU_CONFLICT) ||
	    (deletes && call->error.code == TPU_NOT_FOUND))
		call->error = (struct tpu_error){ 0 };
}

static enum tpu_status classify_failure(int64_t http_code, bool limited)
{
	if (limited || http_code == 401 || http_code == 403 || http_code >= 500)
		return TPU_UNAVAILABLE;
	if (http_code == 404)
		return TPU_NOT_FOUND;
	return http_code == 409 ? TPU_CONFLICT : TPU_BAD_INPUT;
}

/* Whether the operation has ended. DONE may be a failure. */
static bool absorb_operation(struct tpu_mutation *mutation, const struct json_object *operation)
{
	const struct json_object *problem = tpu_reply_first_error(operation);
	const char *code = tpu_json_string(problem, "code", "no code");
	int64_t http_code = tpu_json_int(operation, "httpErrorStatusCode", 0);

	if (strcmp(tpu_json_string(operation, "status", ""), "DONE") != 0)
		return false;
	mutation->call.limited = http_code == 429 || strstr(code, "RATE") || strstr(code, "QUOTA");
	if (http_code >= 400 || tpu_json_member(operation, "error", json_type_object))
		tpu_error_set(&mutation->call.error,
			      classify_failure(http_code, mutation->call.limited),
			      "the operation on %s failed: %s (%s)",
			      tpu_link_name(tpu_json_string(operation, "targetLink", "")),
			      tpu_json_string(problem, "message", "no message"), code);
	settle(mutation);
	return true;
}

/* The reply's selfLink is not followed: the token goes to the configured endpoint alone. */
static struct tpu_http_call first_poll(const struct tpu_compute *compute,
				       struct tpu_mutation *mutation)
{
	struct tpu_http_call *call = &mutation->call;
	struct tpu_place place = tpu_place_of_pod(mutation->slice->pod);
	const char *name = tpu_json_string(call->reply, "name", "");
	enum tpu_status status = call->error.code;

	if (status == TPU_NOT_FOUND || status == TPU_CONFLICT || status == TPU_BAD_INPUT) {
		settle(mutation);
	} else if (status != TPU_OK) {
		mutation->outcome = call->reply_lost ? TPU_OUTCOME_UNKNOWN : TPU_OUTCOME_REFUSED;
	} else if (!absorb_operation(mutation, call->reply)) {
		if (tpu_is_resource_name(name))
			return (struct tpu_http_call){
				.method = "GET",
				.url = (strstr(call->url, "/regions/") ? tpu_region_url
								       : tpu_zone_url)(
					compute, place, "operations/%s", name),
			};
		tpu_error_set(&call->error, TPU_UNAVAILABLE,
			      "the fabric's reply names no operation");
	}
	return (struct tpu_http_call){ 0 };
}

/* Polls a run of operations once. Returns how many are still open. */
static size_t poll_once(struct tpu_compute *compute, struct tpu_mutation *items,
			struct tpu_http_call *polls, size_t count, int64_t deadline_ms)
{
	size_t n_open = 0;

	tpu_http_run(compute->http, polls, count, deadline_ms, NULL);
	for (size_t i = 0; i < count; i++) {
		if (!polls[i].method)
			continue;
		if (!polls[i].reply && polls[i].error.code != TPU_TIMEOUT) {
			tpu_error_set(&items[i].call.error, TPU_UNAVAILABLE, "%s",
				      polls[i].error.text);
			items[i].call.limited = polls[i].limited;
		} else if (!absorb_operation(&items[i], polls[i].reply)) {
			n_open++;
			continue;
		}
		tpu_http_call_clear(&polls[i]);
	}
	return n_open;
}

static void await_operations(struct tpu_compute *compute, struct tpu_mutations *mutations,
			     struct tpu_http_call *polls, int64_t deadline_ms)
{
	struct tpu_poll poll = tpu_poll_start(deadline_ms);
	bool in_time = true;

	/* They end at about the same time, so watching one spares the read quota. */
	for (size_t scout = 0; scout < mutations->count && in_time; scout++) {
		if (!polls[scout].method)
			continue;
		while (in_time &&
		       poll_once(compute, &mutations->items[scout], &polls[scout], 1, deadline_ms))
			in_time = tpu_poll_pause(&poll);
		poll_once(compute, mutations->items, polls, mutations->count, deadline_ms);
	}
	for (size_t i = 0; i < mutations->count; i++)
		if (polls[i].method)
			tpu_error_set(&mutations->items[i].call.error, TPU_TIMEOUT,
				      "the fabric's operation %s for %s did not end in time",
				      tpu_json_string(mutations->items[i].call.reply, "name", ""),
				      mutations->items[i].slice->owner);
}

enum tpu_status tpu_mutations_run(struct tpu_compute *compute, struct tpu_mutations *mutations,
				  int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_http_call *calls = tpu_alloc(mutations->count, sizeof(*calls));
	struct tpu_error first = { 0 };

	for (size_t i = 0; i < mutations->count; i++)
		if (mutations->items[i].outcome != TPU_OUTCOME_SETTLED)
			calls[i] = mutations->items[i].call;
	tpu_http_run(compute->http, calls, mutations->count, deadline_ms, NULL);
	for (size_t i = 0; i < mutations->count; i++) {
		if (!calls[i].method)
			continue;
		mutations->items[i].call = calls[i];
		calls[i] = first_poll(compute, &mutations->items[i]);
	}
	await_operations(compute, mutations, calls, deadline_ms);
	tpu_http_calls_destroy(calls, mutations->count);
	for (size_t i = 0; i < mutations->count; i++)
		tpu_keep_first_error(&first, &mutations->items[i].call.error);
	return tpu_pass_error(&first, err);
}
