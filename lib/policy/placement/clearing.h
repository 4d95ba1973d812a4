/*
 * Keeps large jobs from starving.
 *
 * Backfill plans a job on exactly the cubes that it needs, and gives the others to jobs of any
 * length. When a planned cube breaks, the plan moves to the end of one of those jobs, backfill
 * refills the planned cubes up to the new time, and the next fault does the same again. So in each
 * pod the largest job that has waited too long gets a clearing: more cubes than it needs, which it
 * keeps through faults, are closed to all but short jobs.
 */
#pragma once

#include "lib/policy/placement/place.h"

struct tpu_waiter {
	void *job; /* the caller's */
	uint32_t n_hosts;
	struct tpu_standing standing;
};

/* False to pass the job over. The query's `allowed` should include hosts that are busy or down. */
typedef bool tpu_waiter_query(const struct tpu_waiter *waiter, void *context,
			      struct tpu_query *query);

/* after_s is how long is too long; 0 for never. */
struct tpu_clearing *tpu_clearing_create(const struct tpu_inventory *inventory, uint32_t after_s);
void tpu_clearing_destroy(struct tpu_clearing *clearing);

/* Offer every job that waits only for hosts, then review. The largest few that starve are kept. */
void tpu_clearing_offer(struct tpu_clearing *clearing, const struct tpu_waiter *waiter, time_t now);

/* Decides anew, and marks the board. Returns whether some closure has begun, ended or changed
 * hands. */
bool tpu_clearing_review(struct tpu_clearing *clearing, struct tpu_board *board,
			 tpu_waiter_query *query_of, void *context);

/* Marks a board that has been reset since the review. It then points into the clearing. */
void tpu_clearing_mark(const struct tpu_clearing *clearing, struct tpu_board *board);

bool tpu_clearing_is_for(const struct tpu_clearing *clearing, uint32_t job_id);
