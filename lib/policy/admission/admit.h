/*
 * Decides at submission whether a request could ever run, and settles what it left open. Load and
 * health play no part: a request that only has to wait is admitted.
 */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/placement/place.h"

/* Slurm's own counts, as the user gave them; 0 for one that was not given. */
struct tpu_counts {
	uint32_t min_nodes;
	uint32_t max_nodes;
	uint32_t n_tasks;
	uint32_t tasks_per_node;
};

struct tpu_submission {
	struct tpu_request request;
	struct tpu_counts counts;
	const char *partition;    /* for messages */
	const uint16_t *hosts;    /* of the partitions, a mask per cube */
	const uint16_t *allowed;  /* the same, less --exclude */
	const uint16_t *required; /* --nodelist; may be NULL */
	uint32_t spare_cubes;     /* per pod, that this job may never use */
	uint32_t max_nodes;       /* of the partitions; 0 for no limit */
};

/*
 * Fills in a record with no grant, which needs no clearing. A refusal is one line with the cause
 * and the nearest request that would do.
 */
enum tpu_status tpu_admit(struct tpu_board *board, const struct tpu_submission *submission,
			  struct tpu_job_record *record, struct tpu_error *err);

/* Narrows the record's slice counts to those that agree with counts, or says why none does. */
enum tpu_status tpu_reconcile_counts(struct tpu_job_record *record, struct tpu_counts counts,
				     struct tpu_error *err);
