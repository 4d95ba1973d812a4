/*
 * The job record: versioned JSON under the key "tpuslice" in a job's AdminComment, beside whatever
 * the site keeps there. Only code inside slurmctld writes it.
 */
#pragma once

#include <time.h>

#include "lib/model/record/claim.h"
#include "lib/model/record/history.h"
#include "lib/model/record/owner.h"
#include "lib/model/request/shapes.h"

/* Set for the controller's scripts, behind "SPANK_", when a job has been granted slices. */
#define TPU_GRANTED_VARIABLE "TPUSLICE_GRANTED"

/* The least that placement looks for: the request at first, less after a fallback. */
struct tpu_target {
	struct tpu_shape shape;
	uint32_t min_slices;
	uint32_t max_slices;
};

struct tpu_granted_slice {
	struct tpu_owner_tag name;
	char *pod;
	char *cubes; /* names as a host list; the slice's own name in a static pod */
	char *hosts; /* a host list in tree order, which is the order of worker ids */
	bool twisted;
	bool reused; /* taken over warm, under the name that it had */
};

/* What the latest attempt was given. It stays after the attempt ends, for the epilog and sacct. */
struct tpu_grant {
	uint32_t restart_count;
	struct tpu_shape shape;
	uint32_t n_slices; /* 0 before the first start */
	struct tpu_granted_slice *slices;
};

/* What stands ready on the hosts that are claimed for the next attempt. It lapses with that claim.
 */
struct tpu_next {
	struct tpu_grant grant; /* slices that stay formed, or are formed ahead */
	/* Of a move that waits for the watcher to form them; otherwise TPU_CAUSE_NONE. */
	enum tpu_cause cause;
	char detail[256];
	char suspects[128];
};

/* Set by an sbatch that waits, to a number by which it finds its jobs again. */
#define TPU_WAITER_VARIABLE "TPUSLICE_WAITER"

struct tpu_job_record {
	/* Resolved: it has a generation, a topology and slice counts. */
	struct tpu_request request;
	uint32_t chips_per_host;
	struct tpu_target target;
	struct tpu_grant grant;
	struct tpu_claim claim;    /* for its next attempt, after a fault or before a move */
	struct tpu_claim clearing; /* while it starves; see lib/policy/placement/clearing.h */
	struct tpu_next next;
	uint32_t n_named_ahead; /* slices, so that no name serves two sets of hosts */
	uint32_t waiter;
	struct tpu_history history;
	struct tpu_recovery recovery;
};

struct tpu_target tpu_target_of_request(const struct tpu_request *request);
bool tpu_target_equal(struct tpu_target a, struct tpu_target b);

/*
 * What the job would start on: the target's shape, after the larger ones of its range. It keeps to
 * the target while it recovers, when that is chosen anew all the time.
 */
struct tpu_shapes tpu_record_shapes(const struct tpu_job_record *record);
uint32_t tpu_record_most_hosts(const struct tpu_job_record *record);

/* A cheap test, which seldom parses, of a comment that may be NULL. */
bool tpu_job_record_present(const char *admin_comment);

/* TPU_NOT_FOUND if the comment holds no record. The caller clears the record after TPU_OK. */
enum tpu_status tpu_job_record_read(const char *admin_comment, struct tpu_job_record *record,
				    struct tpu_error *err);

/*
 * admin_comment (may be NULL) with this record in place of any it had, or with none if record is
 * NULL. A site's JSON object gains a key; other text is followed by a space and {"tpuslice":...}.
 * The caller frees the result.
 */
char *tpu_job_record_write(const char *admin_comment, const struct tpu_job_record *record);

/* Whether one of the grant's slices has this owner tag. */
bool tpu_grant_names(const struct tpu_grant *grant, const char *tag);
/* The grant's slice with that owner tag, or NULL. */
const struct tpu_granted_slice *tpu_grant_find_tag(const struct tpu_grant *grant, const char *tag);
/* The grant's slice of that shape on those hosts, or NULL. */
const struct tpu_granted_slice *tpu_grant_find(const struct tpu_grant *grant,
					       struct tpu_shape shape, const char *hosts);
/* Adds a copy of the slice. */
void tpu_grant_add(struct tpu_grant *grant, const struct tpu_granted_slice *slice);

static inline bool tpu_move_is_planned(const struct tpu_job_record *record, time_t now)
{
	return record->next.cause && tpu_claim_is_live(&record->claim, now);
}

/* Gives up the claim for the next attempt, and what stands ready on it. */
void tpu_job_record_drop_claim(struct tpu_job_record *record);

void tpu_grant_clear(struct tpu_grant *grant);
void tpu_job_record_clear(struct tpu_job_record *record);

/* Whether an elastic head's gate has given it hosts, on which it has yet to start. */
static inline bool tpu_job_record_is_handed(const struct tpu_job_record *record)
{
	return record->claim.hosts && record->recovery.own_priority && !record->history.count;
}
