/* The checks that submitting and updating a job share. They need only slurmctld's read locks. */
#pragma once

#include "lib/policy/admission/admit.h"
#include "select_tpuslice/slurm/slurm.h"

/* The user's own text, unchecked. Any may be NULL. */
struct tpu_job_scope {
	char *partitions;
	char *reservation;
	char *excluded_nodes;
	char *required_nodes;
	uint32_t distribution;
};

enum tpu_partition_kind {
	TPU_PARTITIONS_UNKNOWN, /* Slurm itself will refuse the name */
	TPU_PARTITIONS_WITHOUT_TPUS,
	TPU_PARTITIONS_MIXED,
	TPU_PARTITIONS_OF_TPUS,
};

enum tpu_partition_kind tpu_partitions_kind(const struct tpu_job_scope *scope);

/* The name of the one visible partition that has TPU hosts; NULL if there are none or several. */
const char *tpu_only_partition(void);

enum tpu_status tpu_admit_job(const struct tpu_job_scope *scope, const struct tpu_request *request,
			      struct tpu_counts counts, struct tpu_job_record *record,
			      struct tpu_error *err);

/* Refuses a job with no request if its partitions have only hosts that it may not use. */
enum tpu_status tpu_admit_plain_job(const struct tpu_job_scope *scope, struct tpu_error *err);

/* The counts that a submission or an update sets. */
struct tpu_counts tpu_counts_of(const job_desc_msg_t *description);

/* Turns a refusal into Slurm's result and, if message is not NULL, a line for the user. */
int tpu_refuse(const struct tpu_error *err, char **message);
