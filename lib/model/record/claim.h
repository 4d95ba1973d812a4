/* Hosts that are kept for one job. It is part of the job's record, so anyone may read it. */
#pragma once

#include "lib/model/record/fields.h"

struct tpu_claim {
	char *hosts; /* a host list; NULL for none */
	time_t from; /* other jobs may use them until then */
	time_t until;
	time_t lapses; /* unless the watcher renews it; 0 for one that slurmctld made */
};

static inline bool tpu_claim_is_live(const struct tpu_claim *claim, time_t now)
{
	return claim->hosts && claim->until > now && (!claim->lapses || claim->lapses > now);
}

/* An absent member is no claim. */
void tpu_claim_read(struct tpu_reader *reader, const struct json_object *body, const char *key,
		    struct tpu_claim *claim);
void tpu_claim_write(struct json_object *body, const char *key, const struct tpu_claim *claim);
void tpu_claim_clear(struct tpu_claim *claim);
