/*
 * What the parts of `tpuslice watch` share. The watcher is one thread that works in rounds. All
 * that it knows but the fault history is read anew from Slurm and the fabric, so it may be killed
 * at any moment.
 */
#pragma once

#include <sys/stat.h>

#include "lib/client/snapshot/plan.h"
#include "lib/model/record/heartbeat.h"
#include "lib/policy/placement/clearing.h"
#include "lib/reconcile/granted.h"
#include "lib/reconcile/pause.h"
#include "lib/reconcile/site.h"
#include "tools/tpuslice/watch/decision.h"
#include "tools/tpuslice/watch/survey_plan.h"

#define TPU_MAX_ERRANDS 64
#define TPU_MAX_CHILDREN 16
#define TPU_MAX_UNBLAMED 64

struct tpu_watched_host {
	const struct tpu_node *node; /* within nodes; NULL if Slurm has none of that name */
	uint64_t fingerprint;        /* of all that a decision or a record would change in node */
	uint64_t changed_round;      /* when a new fingerprint was noticed */
	uint64_t announced;          /* report-only: a hash of the last change that was told */
	int64_t missing_since_ms;
	time_t fault_told; /* when its latest fault went into the event log */
	struct tpu_evidence evidence;
	bool is_forming;      /* for a job that is configuring */
	bool is_held;         /* it is judged broken, but the brake is on */
	uint64_t slice_owner; /* a hash of the slice that it leads, for which the evidence is */
	struct tpu_evidence slice_evidence;
	bool slice_is_counted; /* by the brake */
};

struct tpu_watched_pod {
	int64_t remnants_due_ms;
	struct tpu_pause pause;
	time_t braked_since; /* 0 while the brake is off */
	struct tpu_pause brake_pause;
	uint32_t n_held;
	/* The hosts of attempts that have been ended for a failed slice, with no host to blame. */
	uint32_t n_ended;
	time_t ended_since;
	time_t held_job; /* when the brake last spared such an attempt */
};

/* An attempt that has ended for a fault for which no host has been blamed yet. */
struct tpu_unblamed {
	uint32_t job_id; /* 0 for a free entry */
	uint32_t restart_count;
	int64_t until_ms;
	uint32_t *hosts; /* NULL once a host has been blamed */
	size_t n_hosts;
};

/* All that is sized by the inventory. */
/* The cubes that moves are freeing for a job. They are closed to others meanwhile. */
struct tpu_room {
	struct tpu_closure closure; /* its job_id is 0 while there are none */
	uint16_t *hosts;
	time_t given_up_at;
};

struct tpu_tables {
	struct tpu_room room;
	struct tpu_watched_host *hosts;      /* by host id */
	struct tpu_past_faults *past_faults; /* by host id */
	struct tpu_turn *turns;              /* by cube */
	uint32_t *chosen;                    /* the cubes of this round */
	size_t n_chosen;
	struct tpu_watched_pod *pods;
	struct tpu_clearing *clearing;
	struct tpu_recorder *recorder;
	struct tpu_unblamed unblamed[TPU_MAX_UNBLAMED];
};

/* A slice that a child process is forming or deforming, or lately was. */
struct tpu_errand {
	uint64_t owner_hash;
	pid_t pid;
	bool removes;
	bool has_formed; /* so it is not formed again, as long as there is room to remember that */
	int64_t retry_ms;
};

/* An attempt of an elastic head's job that has slices. */
struct tpu_watched_head {
	uint32_t job_id;
	uint32_t restart_count;
	uint32_t minutes; /* its time limit when it was last seen */
	int64_t ended_ms; /* when its end was noticed; 0 before */
	pid_t probe;      /* a child that asks its node; 0 for none */
	int64_t probe_due_ms;
	bool node_is_silent;
	uint32_t n_unanswered; /* passes in a row in which its node and itself were both silent */
	int64_t asked_ms;
	bool has_slices; /* in this pass */
};

struct tpu_reading {
	int64_t due_ms;
	int64_t whole_due_ms; /* whatever slurmctld's update time says */
};

struct tpu_watcher {
	bool report_only;
	bool once;
	bool json;
	uint64_t round;
	uint32_t reads_a_minute; /* what the quota allows; 0 until a back end has said */

	struct tpu_site site;
	struct stat config_stamp;
	struct tpu_tables tables;

	struct tpu_jobs jobs;
	struct tpu_granted *granted; /* beside jobs; empty unless the job holds slices */
	struct tpu_reading jobs_reading;
	struct tpu_nodes nodes;
	struct tpu_reading nodes_reading;

	struct tpu_watched_head *heads;
	size_t n_heads;
	size_t heads_capacity;

	int64_t queue_due_ms;
	time_t marks_time;
	size_t next_mover; /* an index into jobs */

	struct tpu_errand errands[TPU_MAX_ERRANDS];
	uint64_t announced_attempts[64]; /* report-only: a ring of the latest that were told of */
	size_t n_announced;

	bool notifies;
	pid_t notifier;
	struct stat notified_log; /* as the latest notifier found it */

	bool past_faults_unsaved;
	struct tpu_heartbeat beat;
	int64_t beat_due_ms;
};

/* setup.c */

/* Reads the configuration in force. After an error the one before stays. */
enum tpu_status tpu_watch_configure(struct tpu_watcher *watcher, struct tpu_error *err);
/* Configures again if `scontrol reconfigure` has put another file in force. */
void tpu_watch_follow_config(struct tpu_watcher *watcher);
/* TPU_CONFLICT while another watcher is active. The lock lasts as long as this process. */
enum tpu_status tpu_watch_take_lock(const struct tpu_watcher *watcher, struct tpu_error *err);
void tpu_watch_clear(struct tpu_watcher *watcher);

/* journal.c */

/* To standard error, and unless the watcher only reports, to the event log. */
void tpu_watch_log(const struct tpu_watcher *watcher, const char *format, ...) TPU_PRINTF(2);
/* Logs when a trouble begins and ends. err is NULL if all is well. */
void tpu_watch_note(struct tpu_watcher *watcher, enum tpu_trouble trouble,
		    const struct tpu_error *err);
void tpu_watch_load_past_faults(struct tpu_watcher *watcher);
/* Writes the fault history if it has changed, and the heartbeat if it is due. */
void tpu_watch_save(struct tpu_watcher *watcher);

/* view.c */

/* Each asks slurmctld if its reading is due, or with at_once. False if it does not answer. */
bool tpu_watch_read_jobs(struct tpu_watcher *watcher, bool at_once);
bool tpu_watch_read_nodes(struct tpu_watcher *watcher, bool at_once);
void tpu_watch_clear_view(struct tpu_watcher *watcher);

/* round.c */

void tpu_watch_run_round(struct tpu_watcher *watcher);

/* verdicts.c */

/* Turns to TPU_HOST_UNKNOWN each fault that the judge or the brake does not let stand. */
void tpu_watch_weigh_hosts(struct tpu_watcher *watcher, struct tpu_survey *survey);
/* Likewise for a slice that was active. seen is NULL if the survey lacks it. */
bool tpu_watch_finds_broken(struct tpu_watcher *watcher, const struct tpu_slice *slice,
			    const struct tpu_seen_slice *seen);
/* A host has been blamed for the end of the attempt on these, so the brake counts that one alone.
 */
void tpu_watch_explain_ending(struct tpu_watcher *watcher, const uint32_t *hosts, size_t n_hosts);

/* pauses.c */

/* Pauses each pod whose cubes have all stopped answering, and lifts that when one answers. */
void tpu_watch_pause_pods(struct tpu_watcher *watcher, const struct tpu_survey *survey,
			  const struct tpu_error *err);

/* hosts.c */

/* Drains, resumes and publishes, so that Slurm agrees with the cubes that answered. */
void tpu_watch_settle_hosts(struct tpu_watcher *watcher, const struct tpu_survey *survey);

/* faults.c */

/* Call it once the broken hosts are drained, so that no job restarts on them. */
void tpu_watch_check_jobs(struct tpu_watcher *watcher, const struct tpu_survey *survey);

/* queue.c */

/* Cancels jobs whose head has ended, starts moves, and annotates pending jobs. */
void tpu_watch_tend_queue(struct tpu_watcher *watcher);

/* heads.c */

/* Makes the slices of elastic heads share their time limit and their end. */
void tpu_watch_tend_heads(struct tpu_watcher *watcher);

/* moves.c */

/* index is into the watcher's jobs. */
bool tpu_watch_may_move(const struct tpu_watcher *watcher, size_t index);
void tpu_watch_move_jobs(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot);

/* starving.c */

/* Decides anew, and marks the snapshot's board. */
bool tpu_watch_waits_only_for_hosts(const struct tpu_job *job);
void tpu_watch_review_clearings(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot);
/* After the review. The caller clears the claim, which has no hosts if the job has no clearing. */
struct tpu_claim tpu_watch_clearing_of(const struct tpu_watcher *watcher,
				       const struct tpu_snapshot *snapshot, uint32_t job_id);
/* Whether the one that slurmctld has is close enough to the one that is wanted. */
bool tpu_watch_clearing_stands(const struct tpu_claim *stored, const struct tpu_claim *wanted);

/* reasons.c */

void tpu_watch_annotate(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot);

/* orphans.c */

/* Starts to remove the survey's orphans. */
void tpu_watch_remove_orphans(struct tpu_watcher *watcher, const struct tpu_survey *survey);
/* errands.c */

/* NULL if the slice is being seen to, or as many others are as there is room for. */
struct tpu_errand *tpu_watch_find_errand(struct tpu_watcher *watcher, const char *owner,
					 bool removes);

/* Forks. The child gets true and a site with connections of its own, and ends by _exit. */
bool tpu_watch_start_errand(struct tpu_watcher *watcher, struct tpu_errand *errand,
			    struct tpu_site *site);

/* Takes note of the errands that have ended; with wait, of all. */
void tpu_watch_collect_errands(struct tpu_watcher *watcher, bool wait);

/* ahead.c */

/* Starts to form the slices that running jobs are about to move to. */
void tpu_watch_form_ahead(struct tpu_watcher *watcher);

/* marks.c */

/* Carries out the drains that are due, and counts strikes against hosts. */
void tpu_watch_tend_marks(struct tpu_watcher *watcher);

/* defragment.c */

void tpu_watch_defragment(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot);
/* Closes the cubes of the moves that are under way. */
void tpu_watch_keep_room(const struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot);

/* recorder.c */

/* Tells of the time since the watcher before this one. Call it before the first heartbeat. */
void tpu_watch_start_recording(struct tpu_watcher *watcher);
void tpu_watch_record(struct tpu_watcher *watcher, bool slurm_answers);
void tpu_watch_forget_recorder(struct tpu_recorder *recorder);

/* notify.c */

/* Starts a child that hands the new events to NotifyProgram, unless one is at work. */
void tpu_watch_notify(struct tpu_watcher *watcher);
