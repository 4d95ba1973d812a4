/*
 * Replays jobs and faults on one pod, through the placement and recovery code of the plugin or
 * through a baseline. It does no I/O, and one scenario and seed give every policy the same jobs and
 * the same faults. docs/simulate.md describes the model.
 */
#pragma once

#include "lib/model/config/config.h"
#include "tools/tpuslice/simulate/trace/faults.h"
#include "tools/tpuslice/simulate/trace/jobs.h"

#define TPU_HOUR_S 3600

/* How long after the measured time a waiting job may still start before it counts as unstarted. */
#define TPU_GRACE_DAYS 30

/* Sizes are 1, 2, 4 and 8 hosts, then each number of cubes. */
#define TPU_SUB_CUBE_SIZES 4
#define TPU_MAX_SIZES (TPU_SUB_CUBE_SIZES + TPU_MAX_POD_CUBES)

enum tpu_policy {
	TPU_POLICY_TPUSLICE,
	TPU_POLICY_STATIC_POOLS,
	TPU_POLICY_FIRST_FIT,
	TPU_POLICY_NO_TOPOLOGY,
};

#define TPU_POLICIES (TPU_POLICY_NO_TOPOLOGY + 1)

extern const char *const tpu_policy_names[TPU_POLICIES];

struct tpu_mix {
	const char *name;
	uint32_t max_cubes;
	bool by_host_hours; /* the weights are shares of host-hours, not of jobs */
};

/* In any case. NULL if unknown. */
const struct tpu_mix *tpu_mix_find(const char *name);

/* Everything is borrowed. */
struct tpu_scenario {
	uint32_t n_cubes;

	const struct tpu_job_trace *jobs; /* or NULL, to draw from mix for n_days */
	uint32_t units_per_host;
	const struct tpu_mix *mix;
	uint32_t n_days;
	double load;      /* a mix's arrivals, as a share of the pod */
	uint32_t backlog; /* if not 0: a job arrives whenever fewer than this are waiting */

	const struct tpu_fault_trace *faults; /* or NULL, to draw them */
	uint32_t n_traced_hosts;              /* at least the trace's nodes */
	double mean_up_s;                     /* 0 for no faults */
	double mean_repair_s;

	time_t checkpoint_s;
	time_t restart_s;
	time_t form_s;
	time_t deform_s;
	time_t lag_s;       /* until a fault shows */
	double mean_hang_s; /* for each host of a running job; 0 for no hangs */
	time_t watchdog_s;

	/* If not 0: one more job, which comes first and never ends. Goodput is then its alone. */
	uint32_t followed_hosts;
	double willing_share; /* of the jobs, evenly spread, that would bend */

	/* These count only for TPU_POLICY_TPUSLICE. */
	const struct tpu_config *settings;
	uint32_t preempt_below_hosts; /* larger jobs may preempt those below this; 0 for none */
	bool ranges;                  /* willing jobs take half their hosts, and regrow */
	bool moves;                   /* they may be moved, to free a cube */

	/* May be NULL. Called now and then with the share of the run that is done. */
	void (*progress)(double share, void *context);
	void *progress_context;
};

/* What a job's time goes to, from its first start on. */
enum tpu_use {
	TPU_USE_WORK,
	TPU_USE_REDONE,
	TPU_USE_HUNG,
	TPU_USE_FORMING,
	TPU_USE_RESTARTING,
	TPU_USE_WAITING,
	TPU_USES
};

struct tpu_size_tally {
	uint64_t n_jobs;
	uint64_t n_started;
	double wait_s; /* to the first start, summed over those started */
	double longest_wait_s;
};

/* What happened in the measured time. Start from { 0 }; each run adds to it. */
struct tpu_tally {
	double capacity_host_s;
	double useful_host_s;
	double down_host_s;
	double cleared_host_s; /* idle while cubes are being cleared for a starving job */
	struct tpu_size_tally sizes[TPU_MAX_SIZES];
	struct tpu_size_tally willing;
	uint64_t n_too_large;
	double use_host_s[TPU_USES];

	/* Of jobs with at least a cube, which are those that spare cubes are for. */
	uint64_t n_hits;
	uint64_t n_restarts;
	uint64_t n_instant_restarts;
	double restart_wait_s;

	uint64_t n_fallbacks;
	uint64_t n_evictions;
	uint64_t n_held;
	uint64_t n_hangs;
	uint64_t n_regrown;
	uint64_t n_moved;
};

enum tpu_status tpu_simulate(const struct tpu_scenario *scenario, enum tpu_policy policy,
			     uint64_t seed, struct tpu_tally *tally, struct tpu_error *err);

static inline uint32_t tpu_size_hosts(uint32_t size)
{
	return size < TPU_SUB_CUBE_SIZES ? 1U << size
					 : (size - TPU_SUB_CUBE_SIZES + 1) * TPU_CUBE_HOSTS;
}

/* The smallest size with at least n_hosts. */
static inline uint32_t tpu_size_of_hosts(uint32_t n_hosts)
{
	uint32_t size = 0;

	while (size < TPU_SUB_CUBE_SIZES && tpu_size_hosts(size) < n_hosts)
		size++;
	return size < TPU_SUB_CUBE_SIZES ? size : size + (n_hosts - 1) / TPU_CUBE_HOSTS;
}
