/*
 * The part of the configuration that slurmctld uses, as versioned JSON. tpuslice-config reads and
 * checks the files, so that no parser of them, and no file I/O, is inside slurmctld.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/model/config/config.h"

#define TPU_DIGEST_VERSION 1

/* CALL(member): the numeric settings that it carries. */
#define TPU_DIGEST_NUMBERS(CALL)                                                                   \
	CALL(form_timeout_s)                                                                       \
	CALL(deform_timeout_s)                                                                     \
	CALL(allow_plain_jobs)                                                                     \
	CALL(default_health)                                                                       \
	CALL(default_fallback.mode)                                                                \
	CALL(fallback_after_s)                                                                     \
	CALL(max_recoveries)                                                                       \
	CALL(progress_time_s)                                                                      \
	CALL(checkpoint_time_s)                                                                    \
	CALL(fault_grace_s)                                                                        \
	CALL(default_watchdog_s)                                                                   \
	CALL(spare_cubes)                                                                          \
	CALL(starvation_after_s)

/*
 * Fills in only those, the fallback shapes and the inventory, which has no cloud names. The
 * site's generations become known. The caller clears config->inventory, whatever the result.
 */
enum tpu_status tpu_digest_read(const struct json_object *digest, struct tpu_config *config,
				struct tpu_error *err);

void tpu_digest_write(struct json_object *digest, const struct tpu_config *config);
