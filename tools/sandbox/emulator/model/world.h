/* The emulated hardware: pods of cubes, each a tree of partitions over sixteen hosts. */
#pragma once

#include <json-c/linkhash.h>
#include <stdint.h>

#include "tools/sandbox/emulator/base/refusal.h"
#include "tools/sandbox/emulator/model/wiring.h"

enum {
	HOSTS_PER_CUBE = 16,
	PARTITIONS_PER_CUBE = 31,
	OPAQUE_ID_SIZE = 33,
};

/* One way for a host to be, and how the API shows it. */
struct condition {
	const char *name;
	const char *instance_status; /* NULL: there is no VM */
	const char *fault_code;      /* set if no slice can form on the host */
	const char *fault;
	bool breaks_slices; /* those that are formed already, too */
	bool between_hosts; /* only the whole cube's partition has the broken part */
	const char *maintenance_reason;
	double notice_seconds; /* nonzero for what is announced ahead */
};

struct host {
	char name[NAME_SIZE]; /* empty if the cube never had this host */
	char instance[NAME_SIZE];
	const struct condition *condition; /* as the API shows it */
	const struct condition *truth;     /* NULL until the first change */
	unsigned n_changes, shown_change;
	double deadline; /* of an announced condition */
	struct cube *cube;
};

struct partition {
	char id[OPAQUE_ID_SIZE];
	struct cube *cube;
	struct partition *parent;
	struct host *hosts;
	int n_hosts;
	struct wiring wiring;
};

struct cube {
	char name[NAME_SIZE];
	struct pod *pod;
	bool degraded;
	bool stray;   /* its VMs name a block of their own */
	bool tangled; /* its VMs name partitions that make no tree */
	struct multi_mig *multi_mig;
	bool is_leaving; /* a multi-MIG that has failed */
	struct timer leaving;
	struct host hosts[HOSTS_PER_CUBE];
	struct partition partitions[PARTITIONS_PER_CUBE]; /* a heap: the whole cube comes first */
};

struct generation {
	const char *name;
	const char *machine_type;
	bool flat; /* two dimensions, not three */
};

struct pod {
	char name[NAME_SIZE];
	struct world *world;
	const struct generation *generation;
	bool spot;
	char end_time[NAME_SIZE];
	struct cube *cubes;
	size_t n_cubes;
};

struct world {
	char project[NAME_SIZE];
	char zone[NAME_SIZE];
	char region[NAME_SIZE];
	double form_seconds;
	double deform_seconds;
	double lag_seconds;    /* until the API shows a fault or its repair */
	double report_seconds; /* that reportHostAsFaulty runs */
	double notice_time;    /* of the maintenance that every host awaits; 0 for none */
	double read_quota;     /* in each period of quota_seconds; 0 for no limit */
	double quota_seconds;
	double odd_share; /* of the replies, which are empty, partial or a passing error */
	double seed;      /* of those */
	double latency_ms;
	double page_size;
	struct pod *pods;
	size_t n_pods;
	/* By name; partitions by id. */
	struct lh_table *cubes, *hosts, *instances, *partitions, *policies, *multi_migs;
};

/* Visits a table's values in the order of insertion. */
#define FOR_EACH(type, item, table)                                                                \
	for (struct lh_entry *item##_entry = lh_table_head(table); item##_entry;                   \
	     item##_entry = lh_entry_next(item##_entry))                                           \
		for (type(*(item)) = lh_entry_v(item##_entry); (item); (item) = NULL)

/* Fills a zeroed world, which lives as long as the process. */
bool world_load(struct world *world, const json_object *description, struct refusal *refusal);

/* NULL if the table has no such name. */
void *lookup(struct lh_table *table, const char *name);
/* The same, but says so. */
void *find(struct lh_table *table, const char *collection, const char *name,
	   struct refusal *refusal);

/* Copies a name into NAME_SIZE bytes, if Compute Engine would accept it (RFC 1035). */
bool name_copy(char *destination, const char *name, const char *field, struct refusal *refusal);

/* Ids that are the same in every run and tell a client nothing. */
uint64_t opaque_number(const char *kind, const char *name);
const char *opaque_id(char id[OPAQUE_ID_SIZE], const char *kind, const char *name);
