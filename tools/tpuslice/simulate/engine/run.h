/* The state of one simulation; private to this folder. */
#pragma once

#include "lib/policy/placement/clearing.h"
#include "lib/policy/placement/defragment.h"
#include "lib/policy/placement/largest.h"
#include "lib/policy/recovery/sizes.h"
#include "tools/tpuslice/simulate/engine/agenda.h"
#include "tools/tpuslice/simulate/engine/outages.h"
#include "tools/tpuslice/simulate/engine/pools.h"
#include "tools/tpuslice/simulate/engine/workload.h"

struct job {
	uint32_t id; /* in order of arrival */
	struct tpu_arrival arrival;
	bool measured; /* it arrived in the measured time */
	bool has_run;
	bool followed;
	bool willing;
	uint32_t least_size; /* that it would start on */
	uint32_t n_moves;
	struct tpu_random random; /* for its hangs */
	double work_s;            /* still to do, on the size that it asked for */

	uint32_t size; /* of the attempt, or of the one that it waits for */
	time_t queued_at;
	time_t start;
	time_t launch;      /* its slice is formed or, after a hang, the watchdog has ended it */
	time_t ready;       /* it has loaded its checkpoint */
	bool hung;          /* before this launch */
	bool will_hang;     /* at its alarm */
	uint32_t last_size; /* of the attempt that ended */

	bool recovering;
	time_t hit_at;
	uint32_t n_in_a_row;
	bool has_claim;

	uint16_t hosts[]; /* a mask per cube: what it runs on, or has claimed */
};

/* Alarm h is host h's next fault or repair; the others follow. */
enum alarm_group {
	ALARM_HOST,
	ALARM_JOB_END,
	ALARM_GROUPS
};

struct run {
	const struct tpu_scenario *scenario;
	enum tpu_policy policy;
	struct tpu_tally *tally;
	uint32_t n_hosts;
	uint64_t seed;

	time_t now;
	time_t measured_until; /* TPU_FOREVER until the last job of a trace has arrived */
	time_t wake_at;        /* something is due that no alarm stands for */
	struct tpu_agenda agenda;
	struct tpu_outages *outages;
	uint32_t n_down;

	struct tpu_workload workload;
	struct tpu_arrival next_arrival;
	bool more_arrivals;
	uint32_t n_arrived;
	uint64_t n_unstarted; /* of the measured jobs */

	/* Recovering jobs first, then by age. It slides along its store, so depth costs no time. */
	struct job **queue;
	size_t n_queued;
	struct job **store;
	size_t store_capacity;
	struct job **running; /* by allocation, which is the job's first host */

	struct tpu_pod pod;
	struct tpu_inventory inventory;
	struct tpu_board *board;
	struct tpu_pools pools;
	struct tpu_shape shapes[TPU_MAX_SIZES];
	struct tpu_clearing *clearing;
	uint64_t *eviction_costs; /* by allocation */
	time_t *deformed_at;      /* by host */
	struct tpu_mover *movers; /* scratch */
	uint32_t *hosts;          /* scratch */
	time_t *releases;         /* scratch */
};

/* site.c. The pod, as the policy has it. */
void tpu_site_build(struct run *run);
void tpu_site_clear(struct run *run);
struct tpu_query tpu_site_query(const struct run *run, const struct job *job, uint32_t size);
bool tpu_site_place(struct run *run, const struct tpu_query *query,
		    struct tpu_placement *placement);

/* job.c. A job belongs to the queue or to its hosts, and is freed when it leaves both. */
time_t tpu_job_limit_s(const struct run *run, const struct job *job, uint32_t size);
void tpu_jobs_admit(struct run *run);
void tpu_job_start(struct run *run, size_t place_in_queue, const struct tpu_placement *placement);
void tpu_job_finish(struct run *run, struct job *job);
/* For a job that is still in the queue when the run ends. */
void tpu_job_abandon(struct run *run, struct job *job);
/* These two change only the board. */
void tpu_job_set_aside(struct run *run, const struct job *job);
void tpu_job_occupy(struct run *run, const struct job *job, time_t release);
void tpu_job_hang(struct run *run, struct job *job);
/* It is warned, and so loses no work, but pays for a restart. */
void tpu_job_move(struct run *run, struct job *job, const struct tpu_placement *placement);
void tpu_job_hit(struct run *run, struct job *job);
/* Lets a recovering job's claim lapse and picks its shape. */
void tpu_job_recover(struct run *run, struct job *job);

/* bend.c. Both return whether they moved a job. */
bool tpu_bend_defragment(struct run *run, const struct job *waiter);
/* A job that would run past planned_start keeps off the planned hosts. */
bool tpu_bend_regrow(struct run *run, const uint16_t *planned, time_t planned_start);

/* schedule.c. Starts all that can start now. */
void tpu_schedule(struct run *run);

static inline bool is_tpuslice(const struct run *run)
{
	return run->policy == TPU_POLICY_TPUSLICE;
}

static inline bool has_range(const struct job *job)
{
	return job->least_size < job->arrival.size;
}

static inline bool is_preemptible(const struct run *run, const struct job *job)
{
	return is_tpuslice(run) &&
	       tpu_size_hosts(job->arrival.size) < run->scenario->preempt_below_hosts;
}

static inline bool may_preempt(const struct run *run, const struct job *job)
{
	return is_tpuslice(run) && run->scenario->preempt_below_hosts && !is_preemptible(run, job);
}

static inline struct tpu_standing standing_of(const struct job *job)
{
	return (struct tpu_standing){
		.priority = (job->recovering ? UINT32_MAX : INT32_MAX) - job->id,
		.since = job->queued_at,
		.recovering = job->recovering,
	};
}

static inline void wake_by(struct run *run, time_t time)
{
	if (time > run->now && time < run->wake_at)
		run->wake_at = time;
}
