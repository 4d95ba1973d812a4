/*
 * The pending jobs in Slurm's order, and backfill's plan for them. Slurm publishes its own plan
 * only now and then, so it is made anew here, job by job, with the scheduler's placement.
 */
#pragma once

#include "lib/client/reservation.h"
#include "lib/client/snapshot/plan.h"

/* What keeps a job from even being offered hosts. */
enum tpu_gate {
	TPU_GATE_NONE,
	TPU_GATE_HELD,
	TPU_GATE_DEPENDENCY,
	TPU_GATE_BEGIN_TIME,
	TPU_GATE_CLEANING,
	TPU_GATE_ARRAY_LIMIT,
	TPU_GATE_RESERVATION, /* its own has not begun */
	TPU_GATE_SLURM,       /* the job's reason says what */
	TPU_GATE_KINDS,
};

extern const char *const tpu_gate_names[TPU_GATE_KINDS];

struct tpu_queue {
	const struct tpu_snapshot *snapshot;
	struct tpu_reservations reservations;
	struct tpu_queued {
		const struct tpu_job *job;
		struct tpu_standing standing;
	} * waiting; /* those behind no gate */
	size_t n_waiting;
	size_t max_planned;
	size_t n_planned;
	struct tpu_bookings bookings;
	uint32_t n_hosts_starting; /* of the planned jobs that can start now */
};

/*
 * For a snapshot that was planned with frees_reserved. At most max_planned jobs are planned, and
 * those behind them are promised nothing. The caller clears the queue, whatever the result.
 */
enum tpu_status tpu_queue_load(const struct tpu_snapshot *snapshot, size_t max_planned,
			       struct tpu_queue *queue, struct tpu_error *err);
void tpu_queue_clear(struct tpu_queue *queue);

enum tpu_gate tpu_queue_gate(const struct tpu_queue *queue, const struct tpu_job *job);

/* Plans the first n_jobs, of which some may be planned already. */
void tpu_queue_plan(struct tpu_queue *queue, size_t n_jobs);
/* Forgets the plan, for a board that has changed. */
void tpu_queue_rewind(struct tpu_queue *queue);

/* Of the job at that place in waiting, which must have a record. Ask in rising order. */
void tpu_queue_explain(struct tpu_queue *queue, size_t place, struct tpu_job_ids job_ids,
		       struct tpu_explanation *explanation);
