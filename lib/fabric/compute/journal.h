/*
 * Keeps a deform from overtaking a form whose process was killed. A request that forms is noted
 * with its requestId before it is sent. Whoever finds a note sends the request again: the fabric
 * answers with the original operation or, if it never saw one, makes a late arrival harmless. On a
 * full disk the request goes unnoted, and a slice that then arrives late is an orphan for the
 * watcher.
 */
#pragma once

#include "lib/fabric/compute/mutation.h"

/* As tpu_mutations_run. The mutations of one slice must be consecutive. */
enum tpu_status tpu_journal_run(struct tpu_compute *compute, struct tpu_mutations *mutations,
				int64_t deadline_ms, struct tpu_error *err);

/*
 * Returns TPU_OK once no noted request of these slices is in flight. Sets *unsure if the fabric
 * refused one at every try, then and now: that almost proves that it never began.
 */
enum tpu_status tpu_journal_settle(struct tpu_compute *compute, const struct tpu_slice *slices,
				   size_t n_slices, int64_t deadline_ms, bool *unsure,
				   struct tpu_error *err);

/* Drops the slice's note, if it has one. */
void tpu_journal_forget(const struct tpu_compute *compute, const struct tpu_slice *slice);

/* If not, a request may be in flight with no note. */
bool tpu_journal_has_room(const struct tpu_compute *compute, const struct tpu_slice *slice);
