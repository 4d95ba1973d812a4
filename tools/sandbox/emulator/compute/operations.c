#include "tools/sandbox/emulator/compute/operations.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/http/faults.h"

enum {
	MAX_WAIT_SECONDS = 120
};

static struct lh_table *by_name;
static struct lh_table *by_request_id;
static TAILQ_HEAD(, operation) unfinished = TAILQ_HEAD_INITIALIZER(unfinished);

static struct lh_table *table(struct lh_table **index)
{
	if (!*index)
		*index = lh_kchar_table_new(64, NULL);
	return *index;
}

static json_object *render(const struct operation *operation)
{
	const struct mutation *mutation = operation->mutation;
	const struct world *world = operation->world;
	const struct refusal *error = &operation->error;
	bool done = operation->ended > 0;
	bool failed = done && error->status;
	const char *status = operation->started > 0 ? "RUNNING" : "PENDING";
	json_object *fields =
		OBJECT({ mutation->scope == ZONAL ? "zone" : "region",
			 scope_link(world, mutation->scope) },
		       { "operationType", text(mutation->type) },
		       { "targetLink", link_to(world, mutation->scope, "%s/%s",
					       mutation->collection, operation->target) },
		       { "clientOperationId", text(operation->request_id) },
		       { "status", text(done ? "DONE" : status) },
		       { "progress", json_object_new_int(done ? 100 : 0) },
		       { "insertTime", timestamp(operation->inserted) },
		       { "startTime", timestamp(operation->started) },
		       { "endTime", timestamp(operation->ended) },
		       { "error", failed ? error_list(error->code, error->message) : NULL },
		       { "httpErrorStatusCode", failed ? nonzero(error->status) : NULL });

	return resource(fields, "operation", operation->name,
			link_to(world, mutation->scope, "operations/%s", operation->name));
}

static void finish(void *subject)
{
	struct operation *operation = subject;

	operation->ended = clock_now();
	TAILQ_REMOVE(&unfinished, operation, unfinished);
	json_object_put(operation->request);
	operation->request = NULL;
	journal_event("done", OBJECT({ "operation", text(operation->name) },
				     { "error", text(operation->error.message) }));
}

static void start(struct operation *operation)
{
	operation->started = clock_now();
	if (!operation->error.status && operation->mutation->check(operation))
		operation->mutation->apply(operation);
	timer_set(&operation->timer, operation->started + operation->seconds, finish, operation);
}

void operations_release_held(void)
{
	for (struct operation *operation = TAILQ_FIRST(&unfinished); operation;
	     operation = TAILQ_NEXT(operation, unfinished))
		if (operation->started == 0)
			start(operation);
}

const struct operation *operation_next_unfinished(const struct operation *previous,
						  const struct mutation *mutation)
{
	const struct operation *next =
		previous ? TAILQ_NEXT(previous, unfinished) : TAILQ_FIRST(&unfinished);

	while (next && next->mutation != mutation)
		next = TAILQ_NEXT(next, unfinished);
	return next;
}

static bool is_nonzero_uuid(const char *id)
{
	static const char form[] = "00000000-0000-0000-0000-000000000000";

	for (size_t i = 0; i < sizeof(form); i++)
		if (form[i] == '0' ? !isxdigit((unsigned char)id[i]) : id[i] != form[i])
			return false;
	return strcmp(id, form) != 0;
}

static void enrol(struct operation *operation, const struct call *call)
{
	operation->inserted = clock_now();
	snprintf(operation->name, sizeof(operation->name), "operation-%.0f-%x-%08" PRIx32,
		 operation->inserted * 1e3, lh_table_length(table(&by_name)),
		 (uint32_t)operation->fingerprint);
	json_object_get(operation->request);
	lh_table_insert(table(&by_name), operation->name, operation);
	if (*operation->request_id)
		lh_table_insert(table(&by_request_id), operation->request_id, operation);
	TAILQ_INSERT_TAIL(&unfinished, operation, unfinished);
	journal_event("mutation",
		      OBJECT({ "method", text(call->method) }, { "path", text(call->path) },
			     { "body", json_object_get(call->body) },
			     { "operation", text(operation->name) }));
}

static json_object *create(struct call *call, struct operation *draft)
{
	struct operation *operation;
	struct fault fault;

	if (!draft->mutation->check(draft)) {
		call->refusal = draft->error;
		return NULL;
	}
	operation = allocate(1, sizeof(*operation));
	*operation = *draft;
	enrol(operation, call);
	fault = fault_for_operation(call);
	if (fault.kind == FAULT_OPERATION_ERROR)
		operation->error = fault.refusal;
	if (fault.kind != FAULT_HOLD)
		start(operation);
	return render(operation);
}

json_object *operation_submit(struct call *call, const struct mutation *mutation,
			      const char *target)
{
	const char *request_id = get_text(call->query, "requestId");
	const struct operation *earlier = lookup(table(&by_request_id), request_id);
	struct operation draft = { .mutation = mutation,
				   .world = call->world,
				   .request = call->body,
				   .fingerprint = opaque_number(call->path, call->body_text) };

	if (get(call->query, "requestId") && !is_nonzero_uuid(request_id)) {
		refuse(&call->refusal, REFUSED_INVALID,
		       "Invalid value for field 'requestId'. Must be a UUID other than zero");
		return NULL;
	}
	if (earlier && earlier->fingerprint != draft.fingerprint)
		journal_violation("%s %s was ignored: another request had used its requestId",
				  call->method, call->path);
	if (earlier)
		return render(earlier);
	snprintf(draft.request_id, sizeof(draft.request_id), "%s", request_id);
	if (!name_copy(draft.target, target, "resource.name", &call->refusal))
		return NULL;
	return create(call, &draft);
}

static json_object *report(struct call *call, enum scope scope, double patience_seconds)
{
	const struct operation *operation = lookup(table(&by_name), call->names[0]);
	double deadline = clock_now() + patience_seconds;

	if (!operation || operation->mutation->scope != scope) {
		refuse_unknown(&call->refusal, "operations", call->names[0]);
		return NULL;
	}
	while (operation->ended == 0 && clock_wait(deadline))
		continue;
	return render(operation);
}

static json_object *get_zonal(struct call *call)
{
	return report(call, ZONAL, 0);
}

static json_object *wait_zonal(struct call *call)
{
	return report(call, ZONAL, MAX_WAIT_SECONDS);
}

static json_object *get_regional(struct call *call)
{
	return report(call, REGIONAL, 0);
}

static json_object *wait_regional(struct call *call)
{
	return report(call, REGIONAL, MAX_WAIT_SECONDS);
}

const struct route zone_operation_routes[] = {
	{ "GET", "operations/*", get_zonal },
	{ "POST", "operations/*/wait", wait_zonal },
	{ 0 },
};

const struct route region_operation_routes[] = {
	{ "GET", "operations/*", get_regional },
	{ "POST", "operations/*/wait", wait_regional },
	{ 0 },
};
