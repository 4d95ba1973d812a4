/*
 * What the node prolog, the node epilog and the health check have in common. They are programs of
 * their own because every host runs two for each job, and tpuslice takes longer to load than they
 * take to run.
 */
#pragma once

#include "lib/client/node.h"
#include "lib/model/config/config.h"
#include "lib/node/chips.h"

#define TPU_HOST_CHECK_PREFIX TPU_DRAIN_PREFIX " host check: "
#define TPU_NO_CONFIG "no configuration"

struct tpu_node_script {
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

typedef void tpu_node_drain(const struct tpu_node_script *script, const struct tpu_error *fault);

/* Returns the exit status for Slurm: that of run, or after a call of drain if it cannot be run. */
int tpu_node_script_main(int (*run)(struct tpu_node_script *script), tpu_node_drain *drain);

/* Finds the chips and checks their drivers. */
enum tpu_status tpu_node_script_inspect(struct tpu_node_script *script, struct tpu_error *err);

/* After an inspection: TPU_OK once no process holds a chip and the lock file is gone. */
enum tpu_status tpu_node_script_release(const struct tpu_node_script *script,
					struct tpu_error *err);

/* Both, waiting up to ChipReleaseTimeout. A host that fails is drained; false if so. */
bool tpu_node_script_make_ready(struct tpu_node_script *script);

/* Keeps libtpu's logs from the next user. A host that fails is drained; false if so. */
bool tpu_node_script_hide_logs(const struct tpu_node_script *script);

/* Removes the fences that jobs have left, and any of the job whose prolog or epilog this is. */
void tpu_node_script_sweep_fences(const struct tpu_node_script *script);

/* Leaves alone a host that someone else has drained. */
void tpu_node_script_drain(const struct tpu_node_script *script, const struct tpu_error *fault);

/*
 * For a host that may still hold what its last job left. Only an admin resumes it, so the reason
 * replaces one that the health check or the watcher would lift.
 */
void tpu_node_script_drain_unclean(const struct tpu_node_script *script,
				   const struct tpu_error *fault);

/* Slurm shows the output of these scripts only when they fail, so this goes to syslog as well. */
void tpu_node_script_log(const char *message);
