/* What a request is waiting for, for `tpuslice why` and a pending job's SystemComment. */
#pragma once

#include "lib/base/text.h"
#include "lib/model/record/job.h"
#include "lib/policy/explain/bookings.h"
#include "lib/policy/placement/place.h"

#define TPU_MAX_OBSTACLES 32

enum tpu_obstacle_kind {
	TPU_OBSTACLE_BROKEN,
	TPU_OBSTACLE_FOREIGN,
	TPU_OBSTACLE_UNFIT,
	TPU_OBSTACLE_DEGRADED,
	TPU_OBSTACLE_ENDING,
	TPU_OBSTACLE_SPARE,
	TPU_OBSTACLE_RESERVED,
	TPU_OBSTACLE_PLANNED, /* for a job that comes first */
	TPU_OBSTACLE_CLAIMED,
	TPU_OBSTACLE_BUSY,
	TPU_OBSTACLE_KINDS,
};

struct tpu_obstacle {
	enum tpu_obstacle_kind kind;
	uint32_t first_host;
	uint32_t n_hosts;
	uint32_t job_id; /* of a claim or an allocation; 0 if unknown or hidden */
	time_t until;
	time_t from; /* of a booking */
	struct tpu_name
		name; /* of the job, as squeue has it, or of the reservation; may be empty */
};

/* A change with which the job would start now. */
struct tpu_way_in {
	struct tpu_shape shape; /* no shape to keep its own */
	uint32_t minutes;       /* its time limit; 0 to keep its own */
};

struct tpu_explanation {
	struct tpu_query query;
	const struct tpu_pod *pod; /* the likeliest to serve it; NULL if none could */
	uint32_t cubes_per_slice;  /* 0 unless the request is one slice of joined cubes */
	uint32_t n_free;           /* whole cubes in the pod, or else slices anywhere */
	uint32_t n_idle_hosts;
	bool paused;                  /* the earliest slice waits for the fabric */
	bool fragmented;              /* enough hosts are idle, but not together */
	bool is_next;                 /* nothing that we know of is in its way */
	struct tpu_shape would_start; /* the largest smaller shape that would start now */
	/* The longest time limit that would; with a smaller shape only if nothing else helps. */
	struct tpu_way_in shorter;
	time_t earliest_start; /* if no other job came first; 0 if repairs are needed */
	/* What is wrong with cubes, then the jobs in the earliest slice, the last to end first. */
	struct tpu_obstacle obstacles[TPU_MAX_OBSTACLES];
	uint32_t n_obstacles;
	uint32_t n_left_out;
};

struct tpu_job_ids {
	uint32_t (*of_allocation)(uint32_t allocation,
				  const void *argument); /* NULL to tell of no job */
	const void *argument;
	struct tpu_name (*name)(uint32_t job_id, const void *argument); /* NULL for the bare id */
};

/* What is known beside the board. */
struct tpu_circumstances {
	struct tpu_job_ids job_ids;
	struct tpu_calendar calendar;
	bool hides_reservations;
	bool is_incomplete; /* something else may keep the job waiting, so nothing is promised */
	uint32_t least_minutes; /* that its time limit may be cut to */
	time_t margin_s;        /* for which advice must hold, until Slurm has acted on it */
};

/* query->allowed is the hosts that the job may use, working or not. */
void tpu_explain(struct tpu_board *board, const struct tpu_query *query,
		 const struct tpu_circumstances *circumstances,
		 struct tpu_explanation *explanation);

extern const char *const tpu_obstacle_names[TPU_OBSTACLE_KINDS];

/* Appends one line, which names at most max_each of the faults and of the jobs. */
void tpu_explanation_summarise(const struct tpu_inventory *inventory,
			       const struct tpu_explanation *explanation, uint32_t max_each,
			       struct tpu_text *text);
/* The same for a reader who may not see the hosts. */
void tpu_explanation_summarise_without_hosts(const struct tpu_explanation *explanation,
					     struct tpu_text *text);

/* Appends the command that makes the change to the job of that name. */
void tpu_way_in_command(struct tpu_way_in way, const struct tpu_job_record *record,
			const char *job_name, struct tpu_text *text);

/* For a job that waits after a fault, appends the command that takes the shape that is free. */
void tpu_explanation_advise(const struct tpu_explanation *explanation,
			    const struct tpu_job_record *record, const char *job_name,
			    struct tpu_text *text);
