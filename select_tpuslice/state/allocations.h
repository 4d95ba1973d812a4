/*
 * The jobs that hold TPU hosts or have some kept for them. It stores job ids, never pointers, and
 * is rebuilt from the job records after a restart. All calls need the job write lock.
 */
#pragma once

#include "lib/model/record/node.h"
#include "select_tpuslice/state/cluster.h"

/* The board's allocation of hosts whose job has ended but which are not ready for the next yet. */
#define TPU_SETTLING 0

struct tpu_cube_hosts {
	uint32_t cube;
	uint16_t mask;
};

struct tpu_host_set {
	struct tpu_cube_hosts *cubes;
	uint32_t n_cubes;
};

/* A claim of the job's record, with its hosts parsed. */
struct tpu_claimed {
	struct tpu_host_set hosts;
	time_t from;
	time_t until;
	time_t live_until;
};

struct tpu_allocation {
	uint32_t job_id;
	bool has_slice;
	bool recovering;
	struct tpu_host_set hosts;
	struct tpu_claimed claim;
	struct tpu_claimed clearing;
};

/* Takes up the job's present hosts and claims, if it has any. */
void tpu_allocations_note(job_record_t *job);
void tpu_allocations_clear(void);

/* Counts the calls that changed the table. */
uint64_t tpu_allocations_version(void);

/* Drops those of which nothing is left. Numbers then run from 1 to the result, until any change. */
uint32_t tpu_allocations_prune(time_t now);
const struct tpu_allocation *tpu_allocation_at(uint32_t number);
uint32_t tpu_allocations_count(void);
/* 0 if the job has no allocation. */
uint32_t tpu_allocation_number(uint32_t job_id);

/* Slurm hands hosts on before EpilogSlurmctld ends; this says that they must wait for it. */
bool tpu_job_is_deforming(const job_record_t *job, time_t now);
/* The record of a finished job's first node, where its epilog leaves word. */
struct tpu_node_record tpu_job_epilog_word(const job_record_t *job);
