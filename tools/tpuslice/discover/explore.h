/* Fills a draft from what the fabrics list. */
#pragma once

#include "lib/fabric/fabric.h"
#include "tools/tpuslice/discover/draft.h"

static inline bool tpu_fabric_can_list(enum tpu_fabric_kind kind)
{
	return kind == TPU_FABRIC_COMPUTE || kind == TPU_FABRIC_GKE;
}

/*
 * Looks wherever a pod is, and where the cluster's own settings point. If aloud, it shows its
 * progress on standard error.
 */
enum tpu_status tpu_draft_explore(struct tpu_draft *draft, struct tpu_fabric *fabric,
				  int64_t deadline_ms, bool aloud, struct tpu_error *err);
