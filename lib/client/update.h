/* Changes to a job, as `scontrol update` makes them. TPU_NOT_FOUND if it has ended. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

enum tpu_status tpu_job_set_comment(uint32_t id, const char *comment, struct tpu_error *err);
/* 0 for none. Only an admin may raise the limit of a job that runs. */
enum tpu_status tpu_job_set_time_limit(uint32_t id, uint32_t minutes, struct tpu_error *err);
enum tpu_status tpu_job_release(uint32_t id, struct tpu_error *err);
