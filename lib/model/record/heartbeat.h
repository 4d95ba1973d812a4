/* The active watcher's sign of life, in the state directory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "lib/base/error.h"

#define TPU_HEARTBEAT_INTERVAL_S 5

/* What the watcher depends on. */
enum tpu_trouble {
	TPU_TROUBLE_SLURM,
	TPU_TROUBLE_FABRIC,
	TPU_TROUBLE_CONFIG,
	TPU_TROUBLE_DISK,
	TPU_TROUBLE_BRAKE, /* MaxAutoDrain holds it back */
	TPU_TROUBLES,
};

/* Totals since the watcher started. */
enum tpu_tally {
	TPU_TALLY_SURVEYS, /* of one cube each */
	TPU_TALLY_UNANSWERED,
	TPU_TALLY_DRAINS,
	TPU_TALLY_RESUMES,
	TPU_TALLY_ORPHANS, /* removed */
	TPU_TALLIES,
};

struct tpu_heartbeat {
	time_t time;
	time_t start_time;
	char host[256];
	uint32_t pid;
	uint32_t stalest_s; /* the longest that any cube has gone without an answer */
	uint64_t tallies[TPU_TALLIES];
	struct tpu_error troubles[TPU_TROUBLES]; /* each TPU_OK, or the error that persists */
};

/* Their keys in the file: "slurm", "surveys". */
extern const char *const tpu_trouble_names[TPU_TROUBLES];
extern const char *const tpu_tally_names[TPU_TALLIES];

enum tpu_status tpu_heartbeat_save(const char *state_directory, const struct tpu_heartbeat *beat,
				   struct tpu_error *err);

/* TPU_NOT_FOUND if no watcher has ever run. */
enum tpu_status tpu_heartbeat_load(const char *state_directory, struct tpu_heartbeat *beat,
				   struct tpu_error *err);

/* False if the watcher has stopped, hangs, or cannot write. */
bool tpu_heartbeat_is_fresh(const struct tpu_heartbeat *beat, time_t now);
