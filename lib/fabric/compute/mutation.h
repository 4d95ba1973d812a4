/* Requests that change something: each has a requestId and gives an operation to wait for. */
#pragma once

#include "lib/fabric/compute/api.h"

enum tpu_outcome {
	TPU_OUTCOME_UNKNOWN, /* it may still take effect */
	TPU_OUTCOME_REFUSED, /* every try met an error that says nothing about the request itself */
	TPU_OUTCOME_SETTLED, /* done, failed or rejected: it will do nothing more */
};

struct tpu_mutation {
	const struct tpu_slice *slice;
	uint32_t cube;       /* of an attach */
	bool refused_before; /* of a repeat from the journal */
	/* After the run its error is the request's or else its operation's. */
	struct tpu_http_call call;
	enum tpu_outcome outcome;
};

/* Starts as { 0 }. */
struct tpu_mutations {
	struct tpu_mutation *items;
	size_t count;
};

/* Takes over the call, whose URL has its requestId. Returns the new item. */
struct tpu_mutation *tpu_mutations_add(struct tpu_mutations *mutations,
				       const struct tpu_slice *slice, struct tpu_http_call call);

/*
 * Takes over url and body, which is NULL for a DELETE. The requestId follows from the request and
 * seed, so that another process can repeat it without doubling it; with no seed it is new.
 */
struct tpu_http_call tpu_mutation_call(const char *method, char *url, struct json_object *body,
				       const char *seed);

/* action is "ACTIVATE" or "DEACTIVATE". */
struct tpu_http_call tpu_configure_call(const struct tpu_compute *compute,
					const struct tpu_slice *slice, const char *partition,
					const char *action);

/* Attaches an instance group to the multi-MIG of that name; with NULL, detaches it. */
struct tpu_http_call tpu_membership_call(const struct tpu_compute *compute,
					 const struct tpu_pod *pod, const char *group,
					 const char *multi_mig, const char *seed);

/*
 * Sends them side by side, waits for all their operations and returns the first error. Creating
 * what exists and deleting what does not count as success. Another run repeats only what has not
 * succeeded.
 */
enum tpu_status tpu_mutations_run(struct tpu_compute *compute, struct tpu_mutations *mutations,
				  int64_t deadline_ms, struct tpu_error *err);

/* Gives those that have failed a new requestId, or the fabric would ignore their repeat. */
void tpu_mutations_renew(struct tpu_mutations *mutations);
void tpu_mutations_clear(struct tpu_mutations *mutations);
