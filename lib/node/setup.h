/* What libtpu needs of a host that only its admin can provide. Nothing here changes the host. */
#pragma once

#include "lib/model/config/config.h"

enum tpu_setup_topic {
	TPU_SETUP_DEVICES,
	TPU_SETUP_LOCKED_MEMORY,
	TPU_SETUP_HUGE_PAGES, /* costs only time */
	TPU_SETUP_TOPICS,
};

/* Each has TPU_OK, or says what to set. */
struct tpu_setup {
	struct tpu_error findings[TPU_SETUP_TOPICS];
};

/* For a task, whose user and limits are those that count. */
struct tpu_setup tpu_setup_review(const struct tpu_config *config, const char *host);
