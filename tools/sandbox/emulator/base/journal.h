/* What happened, in order, and the mistakes that clients made: for tests to read back. */
#pragma once

#include "lib/base/json.h"

/* Takes over the event, and stamps it with the kind and the time. */
void journal_event(const char *kind, json_object *event);
void journal_violation(const char *format, ...) TPU_PRINTF(1);
void journal_count_request(void);
void journal_count_refused_read(void);
/* A new reference, which shares its arrays with the journal: release it under the lock. */
json_object *journal_report(void);

/*
 * For one follower, which by asking says that it has dealt with the first n_seen events. Waits a
 * moment for more, and returns them with the number to ask for next, shared like a report.
 */
json_object *journal_follow(int64_t n_seen);
/* Waits, within bounds, until the follower (if there is one) has dealt with every event so far. */
void journal_await_follower(void);
