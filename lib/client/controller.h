/*
 * The first step of every program that talks to slurmctld. Like the rest of lib/client, these calls
 * send RPCs and hand out plain structs; none may be used inside slurmctld.
 */
#pragma once

#include <sys/types.h>

#include "lib/model/config/config.h"

/* From SchedulerType and SchedulerParameters. */
struct tpu_backfill {
	bool is_on;
	uint32_t interval_s;
	uint32_t resolution_s;
	uint32_t window_s;
	uint32_t max_jobs;
	uint32_t max_array_tasks; /* of one array, that it keeps hosts for */
};

struct tpu_controller {
	char *cluster;
	char *version; /* of the running slurmctld */
	char *select_type;
	char *slurm_conf_path; /* $SLURM_CONF, else the controller's */
	char *state_directory; /* StateSaveLocation/tpuslice */
	uid_t slurm_user;
	bool hides_jobs; /* by PrivateData */
	bool hides_nodes;
	bool tracks_by_group; /* proctrack/pgid */
	bool hides_reservations;
	struct tpu_backfill backfill;
};

/*
 * Prepares libslurm, once, which ends the process if it cannot parse slurm.conf. Every RPC here
 * does this itself; it is for callers that use libslurm directly.
 */
enum tpu_status tpu_slurm_init(struct tpu_error *err);

/* For a plugin: the program that loaded it has prepared libslurm, which must not happen twice. */
void tpu_slurm_adopt(void);

/* The caller clears controller after TPU_OK. */
enum tpu_status tpu_controller_load(struct tpu_controller *controller, struct tpu_error *err);
void tpu_controller_clear(struct tpu_controller *controller);

/*
 * The configuration in force, from the state directory. Where that is out of reach, as on a login
 * host, it is tpuslice.conf itself.
 */
enum tpu_status tpu_controller_config(const struct tpu_controller *controller,
				      struct tpu_config **config, struct tpu_error *err);
