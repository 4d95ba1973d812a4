/* Reads Slurm's records in the terms of lib/policy/recovery/step.h. Needs the read locks. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/recovery/step.h"
#include "lib/policy/recovery/story.h"
#include "select_tpuslice/slurm/slurm.h"

struct tpu_facts tpu_facts_of(job_record_t *job, const struct tpu_job_record *record,
			      enum tpu_event_kind event, time_t now);

/* The event for a job that Slurm is ending. Its detail is written to the line. */
struct tpu_event tpu_ending_of(job_record_t *job, const struct tpu_attempt *attempt,
			       struct tpu_line *detail);

enum tpu_cause tpu_cause_of_state(const job_record_t *job);
uint32_t tpu_final_state_of_cause(enum tpu_cause cause);

/* Such a job may be saving, or have submitted its successor, so nothing restarts it by choice. */
bool tpu_job_is_told_to_end(job_record_t *job, const struct tpu_job_record *record, time_t now);

bool tpu_job_may_requeue(const job_record_t *job);

/* A scrontab job takes no update, so its prolog cannot report. */
bool tpu_prolog_will_report(const job_record_t *job);
