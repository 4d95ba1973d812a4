/* Asynchronous operations: every change is one, and a requestId makes it happen once. */
#pragma once

#include <sys/queue.h>

#include "tools/sandbox/emulator/compute/api.h"

struct operation;

/* One kind of change. Both functions explain a false result in the operation's error. */
struct mutation {
	const char *type;
	enum scope scope;
	const char *collection;
	/* Refuses the request itself. Runs again right before apply, if the operation was held. */
	bool (*check)(struct operation *operation);
	/* Fails only the operation. */
	bool (*apply)(struct operation *operation);
};

struct operation {
	const struct mutation *mutation;
	struct world *world;
	char target[NAME_SIZE];
	json_object *request; /* until it is done */
	double seconds;       /* how long it runs: apply may raise this from zero */
	struct refusal error;

	char name[NAME_SIZE];
	char request_id[NAME_SIZE];
	uint64_t fingerprint;
	double inserted, started, ended;
	struct timer timer;
	TAILQ_ENTRY(operation) unfinished;
};

/* A handler's whole work for a mutation of the named target. */
json_object *operation_submit(struct call *call, const struct mutation *mutation,
			      const char *target);
/* Walks the operations of one kind that are not done, oldest first. Begin with NULL. */
const struct operation *operation_next_unfinished(const struct operation *previous,
						  const struct mutation *mutation);
void operations_release_held(void);
