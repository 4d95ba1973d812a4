#include "tools/sandbox/emulator/http/faults.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/base/random.h"
#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/base/values.h"

struct rule {
	json_object *match;
	int n_to_skip;
	int n_left; /* negative: no end */
	struct fault fault;
	STAILQ_ENTRY(rule) link;
};

static STAILQ_HEAD(, rule) rules = STAILQ_HEAD_INITIALIZER(rules);

static const char *const kind_names[] = {
	[FAULT_STATUS] = "status",       [FAULT_LOST_REPLY] = "lost-reply",
	[FAULT_GARBLED] = "garbled",     [FAULT_TRUNCATED] = "truncated",
	[FAULT_OVERSIZED] = "oversized", [FAULT_ENDLESS] = "endless",
	[FAULT_EMPTY] = "empty",         [FAULT_PARTIAL] = "partial",
	[FAULT_SWOLLEN] = "swollen",     [FAULT_OPERATION_ERROR] = "operation-error",
	[FAULT_HOLD] = "hold",
};

static void describe_error(const json_object *rule, int status, struct refusal *error)
{
	const char *reason = get_text(rule, "reason");
	const char *message = get_text(rule, "message");
	const char *usual_reason = status == 429 ? "rateLimitExceeded" : "backendError";

	error->status = status;
	snprintf(error->reason, sizeof(error->reason), "%s", *reason ? reason : usual_reason);
	snprintf(error->code, sizeof(error->code), "%s", *reason ? reason : "INTERNAL_ERROR");
	if (*message)
		snprintf(error->message, sizeof(error->message), "%s", message);
	else
		snprintf(error->message, sizeof(error->message), "Injected fault: %s",
			 *reason ? reason : usual_reason);
}

bool faults_add(json_object *rule, struct refusal *refusal)
{
	const char *kind_name = get(rule, "kind") ? get_text(rule, "kind") : "status";
	double status = get_number(rule, "status", 503);
	enum fault_kind kind = FAULT_HOLD;
	struct rule *added;

	while (kind != FAULT_NONE && strcmp(kind_names[kind], kind_name) != 0)
		kind--;
	if (kind == FAULT_NONE)
		return refuse(refusal, REFUSED_INVALID, "Unknown kind of fault '%s'", kind_name);
	if (!(status >= 400 && status <= 599))
		return refuse(refusal, REFUSED_INVALID, "A fault's status must be from 400 to 599");
	added = allocate(1, sizeof(*added));
	json_object_deep_copy(rule, &added->match, NULL);
	added->n_to_skip = json_object_get_int(get(rule, "skip"));
	added->n_left = get(rule, "count") ? json_object_get_int(get(rule, "count")) : 1;
	added->fault.kind = kind;
	added->fault.retry_after_seconds = json_object_get_int(get(rule, "retry_after"));
	added->fault.n_bytes = json_object_get_int(get(rule, "bytes"));
	describe_error(rule, (int)status, &added->fault.refusal);
	STAILQ_INSERT_TAIL(&rules, added, link);
	return true;
}

void faults_clear(void)
{
	while (!STAILQ_EMPTY(&rules)) {
		struct rule *rule = STAILQ_FIRST(&rules);

		STAILQ_REMOVE_HEAD(&rules, link);
		json_object_put(rule->match);
		free(rule);
	}
}

static bool matches(const struct rule *rule, const struct call *call)
{
	const char *method = get_text(rule->match, "method");

	return rule->n_left != 0 && (!*method || strcmp(method, call->method) == 0) &&
	       strstr(call->path, get_text(rule->match, "path")) &&
	       strstr(call->body_text, get_text(rule->match, "body"));
}

static struct fault noted(struct fault fault, const struct call *call)
{
	journal_event("fault",
		      OBJECT({ "fault", text(kind_names[fault.kind]) },
			     { "method", text(call->method) }, { "path", text(call->path) }));
	return fault;
}

/* What befalls a request that no rule matches. The seed fixes the order of the draws. */
static struct fault draw(const struct call *call, bool for_operation)
{
	static const enum fault_kind of_reads[] = { FAULT_STATUS, FAULT_EMPTY, FAULT_PARTIAL };
	static uint64_t n_draws;
	struct tpu_random dice = { (uint64_t)call->world->seed << 32 ^ n_draws++ };
	struct fault fault = { .kind = for_operation ? FAULT_OPERATION_ERROR : FAULT_STATUS };

	if (tpu_random_below(&dice, 1000000) >= call->world->odd_share * 1000000)
		return (struct fault){ .kind = FAULT_NONE };
	if (strcmp(call->method, "GET") == 0)
		fault.kind = of_reads[tpu_random_below(&dice, TPU_COUNT(of_reads))];
	describe_error(NULL, 503, &fault.refusal);
	return noted(fault, call);
}

static struct fault take(const struct call *call, bool for_operation)
{
	for (struct rule *rule = STAILQ_FIRST(&rules); rule; rule = STAILQ_NEXT(rule, link)) {
		if ((rule->fault.kind >= FAULT_OPERATION_ERROR) != for_operation ||
		    !matches(rule, call))
			continue;
		if (rule->n_to_skip > 0) {
			rule->n_to_skip--;
			continue;
		}
		if (rule->n_left > 0)
			rule->n_left--;
		return noted(rule->fault, call);
	}
	return draw(call, for_operation);
}

struct fault fault_for_reply(const struct call *call)
{
	return take(call, false);
}

struct fault fault_for_operation(const struct call *call)
{
	return take(call, true);
}
