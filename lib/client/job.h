/* Jobs as slurmctld reports them, with their records. */
#pragma once

#include <sys/types.h>

#include "lib/model/record/job.h"
#include "lib/model/record/notes.h"
#include "lib/model/record/patch.h"

enum tpu_job_state {
	TPU_JOB_PENDING,
	TPU_JOB_RUNNING,
	TPU_JOB_SUSPENDED,
	TPU_JOB_COMPLETED,
	TPU_JOB_CANCELLED,
	TPU_JOB_FAILED,
	TPU_JOB_NODE_FAIL,
	TPU_JOB_PREEMPTED,
	TPU_JOB_TIMEOUT, /* its time limit or its deadline */
};

/* What Slurm last gave as the reason why a pending job waits, as far as it matters here. */
enum tpu_wait {
	TPU_WAIT_OTHER, /* a limit, a licence, a partition that is down, ... */
	TPU_WAIT_HOSTS, /* or anything that may have passed since, and is known from other members
			 */
	TPU_WAIT_OWN_HOLD,
};

struct tpu_array_place {
	uint32_t job_id;  /* 0 outside an array */
	uint32_t task;    /* of the tasks that still share one record, the first */
	uint32_t n_tasks; /* in this record; 1 outside an array */
	uint32_t limit;   /* on the tasks that run at once; 0 for none */
};

/* No string is NULL. */
struct tpu_job {
	uint32_t id;
	struct tpu_name label; /* as squeue has it: 57, 57_2, 57_[4-7%4] or 57+1 */
	struct tpu_array_place array;
	uid_t user;
	char *name;
	char *partition;
	char *account;
	char *comment;
	char *work_dir;
	char *command; /* the path of its script, if it was submitted as a file */
	enum tpu_job_state state;
	bool configuring; /* running, but its controller prolog has not ended */
	bool powering_up; /* some of its hosts were off, or are rebooted for it */
	bool completing;  /* also when pending, after a requeue */
	bool preempted;   /* or told to go, and in its grace time */
	bool batch;
	bool requeue;     /* a batch job that allows it */
	bool cron;        /* from scrontab */
	bool step_failed; /* in its latest attempt */
	bool dependent;
	bool unhindered; /* by a limit, a licence or anything else but other jobs and hosts */
	bool has_reservation;
	uint8_t exit_status; /* as sbatch --wait gives it */
	bool has_record;
	bool record_unreadable; /* damaged, or written by a later release */
	enum tpu_wait wait;
	char *reservation;
	char *dependency;
	char *planned_hosts; /* by backfill, when it last looked */
	uint32_t het_leader; /* 0 unless it is a component of a heterogeneous job */
	uint32_t n_hosts;
	uint32_t restart_count;
	uint32_t priority; /* 0 when held */
	char *reason;      /* Slurm's, such as "Resources" */
	char *system_comment;
	char *hosts;          /* a host list in Slurm's order */
	char *excluded_hosts; /* host lists, as the user gave them */
	char *required_hosts;
	char *features;              /* its --constraint */
	uint32_t time_limit_minutes; /* 0 for none */
	uint32_t least_minutes;      /* its --time-min; 0 for none */
	time_t submit_time;
	time_t eligible_time;
	time_t start_time;    /* expected, or 0, while pending */
	time_t end_time;      /* expected while running */
	uint64_t record_hash; /* of its AdminComment */
	struct tpu_job_record record;
};

struct tpu_jobs {
	struct tpu_job *items; /* by rising id */
	size_t count;
	time_t update_time; /* slurmctld's, when it answered */
};

/* TPU_NOT_FOUND if slurmctld does not know the job. The caller clears it after TPU_OK. */
enum tpu_status tpu_job_load(uint32_t id, struct tpu_job *job, struct tpu_error *err);
/* Likewise, and TPU_NOT_FOUND unless that attempt still holds its hosts. */
enum tpu_status tpu_job_load_attempt(uint32_t id, uint32_t restart_count, struct tpu_job *job,
				     struct tpu_error *err);
/*
 * Likewise, and TPU_NOT_FOUND unless its latest attempt, or another component's, is interrupted.
 * Even then it fills in failure, which may be NULL, from its own latest attempt.
 */
enum tpu_status tpu_job_load_interrupted(uint32_t id, struct tpu_job *job,
					 struct tpu_failure *failure, struct tpu_error *err);

void tpu_job_clear(struct tpu_job *job);

/* The id that a user's "12", "12_3" or "12+1" stands for. */
enum tpu_status tpu_job_resolve(const char *text, uint32_t *id, struct tpu_error *err);

/* Every job of this cluster that slurmctld remembers. The caller clears jobs after TPU_OK. */
enum tpu_status tpu_jobs_load(struct tpu_jobs *jobs, struct tpu_error *err);
/* Likewise, those of the user who runs this process. */
enum tpu_status tpu_jobs_load_own(struct tpu_jobs *jobs, struct tpu_error *err);
/* Likewise, that job or, for the id of an array, all its tasks. */
enum tpu_status tpu_jobs_load_family(uint32_t id, struct tpu_jobs *jobs, struct tpu_error *err);
/* Replaces jobs if any has changed since they were read. After an error they are as before. */
enum tpu_status tpu_jobs_refresh(struct tpu_jobs *jobs, bool *changed, struct tpu_error *err);
const struct tpu_job *tpu_jobs_find(const struct tpu_jobs *jobs, uint32_t id);
void tpu_jobs_clear(struct tpu_jobs *jobs);

/* What a command takes to mean this job alone. Of tasks that share a record, it is the first. */
struct tpu_name tpu_job_operand(const struct tpu_job *job);

/* Running, perhaps still in its prolog, or suspended. */
bool tpu_job_holds_hosts(const struct tpu_job *job);

/*
 * For root and SlurmUser. TPU_NOT_FOUND if the job or the attempt has ended; TPU_CONFLICT for a
 * scrontab job.
 */
enum tpu_status tpu_job_patch(uint32_t id, const struct tpu_patch *patch, struct tpu_error *err);

/* Likewise for the job's owner, who may ask for a move or tell of a hang. */
enum tpu_status tpu_job_patch_own(uint32_t id, const struct tpu_patch *patch,
				  struct tpu_error *err);

/* For root and SlurmUser. carrier is any pending or forming TPU job that is not from scrontab. */
enum tpu_status tpu_jobs_annotate(uint32_t carrier, const struct tpu_note *notes, size_t n_notes,
				  struct tpu_error *err);

/* A job that has ended already is fine. */
enum tpu_status tpu_job_cancel(uint32_t id, struct tpu_error *err);

/* Revives even a cancelled job: prefer a patch, which slurmctld checks. */
enum tpu_status tpu_job_requeue(uint32_t id, struct tpu_error *err);

/* Whether it ended so that a fault which shows late would restart it, and none is known yet. */
bool tpu_job_may_hide_fault(const struct tpu_job *job);
