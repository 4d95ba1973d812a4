/* What settings need of each other, and what each pod's fabric needs of them. */
#pragma once

#include "lib/model/config/config.h"

/* For a pod whose own settings have been filled in from the cluster's. */
enum tpu_status tpu_config_check_pod(const struct tpu_config *config, const struct tpu_pod *pod,
				     struct tpu_error *err);

/* Run after each line, so that the line that brings a contradiction is the one blamed. */
enum tpu_status tpu_config_check_conflicts(const struct tpu_config *config, struct tpu_error *err);
