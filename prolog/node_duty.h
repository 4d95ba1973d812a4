/*
 * tpuslice-node does the work of the node prolog, the node epilog and the health check. It is a
 * program of its own because every host runs it twice for each job, and tpuslice takes longer
 * to load than this takes to run.
 */
#pragma once

#include "lib/client/node.h"
#include "lib/model/config/config.h"
#include "lib/node/chips.h"

#define TPU_HOST_CHECK_PREFIX TPU_DRAIN_PREFIX " host check: "
#define TPU_NO_CONFIG "no configuration"

struct tpu_duty {
	const char *host;
	struct tpu_config *config;
	const struct tpu_pod *pod; /* NULL if this is no TPU host, or with CheckHosts=no */
	/* The settings, with this host's name filled in; NULL if it is no TPU host. */
	char *sysfs_root;
	char *device_root;
	char *lock_file;
	char *log_directory;
	struct tpu_chips chips;
};

/* Each returns the exit status for Slurm. */
int tpu_node_prolog(struct tpu_duty *duty);
int tpu_node_epilog(struct tpu_duty *duty);
int tpu_node_health_check(struct tpu_duty *duty);

/* Finds the chips and checks their drivers. */
enum tpu_status tpu_duty_inspect(struct tpu_duty *duty, struct tpu_error *err);

/* After an inspection: TPU_OK once no process holds a chip and the lock file is gone. */
enum tpu_status tpu_duty_release(const struct tpu_duty *duty, struct tpu_error *err);

/* Both, waiting up to ChipReleaseTimeout. A host that fails is drained; false if so. */
bool tpu_duty_make_ready(struct tpu_duty *duty);

/* Keeps libtpu's logs from the next user. A host that fails is drained; false if so. */
bool tpu_duty_hide_logs(const struct tpu_duty *duty);

/* Removes the fences that jobs have left, and any of the job whose prolog or epilog this is. */
void tpu_duty_sweep_fences(const struct tpu_duty *duty);

/* Leaves alone a host that someone else has drained. */
void tpu_duty_drain(const struct tpu_duty *duty, const struct tpu_error *fault);

/*
 * For a host that may still hold what its last job left. Only an admin resumes it, so the reason
 * replaces one that the health check or the watcher would lift.
 */
void tpu_duty_drain_unclean(const struct tpu_duty *duty, const struct tpu_error *fault);

/* Slurm shows the output of these scripts only when they fail, so this goes to syslog as well. */
void tpu_duty_log(const char *message);
