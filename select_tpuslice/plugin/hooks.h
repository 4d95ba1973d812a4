/* What the plugins call in libtpuslice_controller.so. Results are Slurm's error codes. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

struct tpu_controller_hooks {
	/* At start-up and on every reconfigure; job_seen then follows for every job. */
	void (*configure)(void);
	void (*nodes_changed)(void);
	void (*saving)(void);
	void (*shut_down)(void);
	int (*job_test)(const struct tpu_job_test *test);
	void (*narrow_reservation)(bitstr_t *offered, uint32_t n_nodes);
	int (*job_begin)(job_record_t *job);
	void (*job_seen)(job_record_t *job);
	bool (*job_must_wait)(job_record_t *job);
	void (*job_ended)(job_record_t *job);
	/* message, if not NULL, gets a string of Slurm's allocator for the user. */
	int (*job_submit)(job_desc_msg_t *submission, char **message);
	int (*job_modify)(job_desc_msg_t *update, job_record_t *job, uint32_t uid, char **message);
	/* job is NULL for a submission. */
	void (*show_size)(job_desc_msg_t *description, const job_record_t *job);
	void (*renew_sent_files)(void);
};

/* Opens the library, which lies beside the calling plugin. NULL, and logged, on failure. */
const struct tpu_controller_hooks *tpu_controller_open(void);
