/* Where one task sits: in which slice, as which worker, on which of its host's chips. */
#pragma once

#include "lib/model/inventory/hostlist.h"
#include "lib/model/record/job.h"

/* A task as Slurm describes it. The strings are untrusted. */
struct tpu_task {
	const char *step_hosts;     /* a host list; hosts outside the grant do not count */
	const char *tasks_per_host; /* in the same order: "2(x3),1" */
	const char *host;
	uint32_t local_rank;
};

struct tpu_position {
	const struct tpu_granted_slice *slice; /* borrowed from the record */
	/*
	 * The runtime waits for every host of a slice. So in a step that has only some of them,
	 * each host is a slice of its own, and what follows describes that.
	 */
	bool alone;
	struct tpu_shape shape;
	struct tpu_names workers; /* by worker id */
	uint32_t worker_id;
	uint32_t slice_id; /* among the slices of the step */
	uint32_t n_slices;
	char *first_worker; /* of the step's first slice */
	uint32_t n_step_hosts;

	uint32_t host_chips;
	uint32_t local_rank;
	uint32_t n_local; /* tasks on this host */
	bool uneven;      /* hosts that must work together differ in that */
};

/* TPU_BAD_INPUT if the record and the task do not fit together. Clear the position after TPU_OK. */
enum tpu_status tpu_position_find(const struct tpu_job_record *record, const struct tpu_task *task,
				  struct tpu_position *position, struct tpu_error *err);
void tpu_position_clear(struct tpu_position *position);

struct tpu_chip_range {
	uint32_t first;
	uint32_t count;
};

/* The host's chips that this task uses, wholly or one chiplet of. */
struct tpu_chip_range tpu_position_chips(const struct tpu_position *position);

/* The block that 1, 2, 4 or 8 chips of one host form. */
struct tpu_shape tpu_chip_block(uint32_t n_chips);
