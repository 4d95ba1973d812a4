/*
 * A head's slices, and the rules by which they are replaced and waited for. Plain values: the
 * caller brings the time and what Slurm says.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/model/request/request.h"

#define TPU_MEMBERS_VERSION 1
#define TPU_MEMBERS_MAX_BYTES (64 << 20)

enum tpu_member_state {
	TPU_MEMBER_LOST, /* it needs a new job */
	TPU_MEMBER_PENDING,
	TPU_MEMBER_FORMING,
	TPU_MEMBER_RUNNING,
	TPU_MEMBER_LEAVING,  /* warned, broken or being cleaned up */
	TPU_MEMBER_FINISHED, /* its workers exited with 0 */
	TPU_MEMBER_GIVEN_UP,
};

/* What Slurm says of a slice's job. No string is NULL. */
struct tpu_sighting {
	enum tpu_member_state state;
	uint32_t restart_count;
	const char *reason;
};

struct tpu_member {
	enum tpu_member_state state;
	uint32_t job_id; /* the latest; 0 before the first */
	uint32_t restart_count;
	uint32_t n_joins;
	uint32_t n_failures; /* in a row */
	int64_t joined_ms;
	int64_t due_ms; /* of the new job, once lost */
	char reason[256];
	/* The caller sets these when the slice joins. The roster frees hosts, a host list. */
	char *hosts;
	char address[256];
	bool holds_hosts; /* those hosts, still; the caller keeps this too */
	bool is_loading;  /* it runs, but its workers do not listen yet; likewise */
};

enum tpu_roster_phase {
	TPU_ROSTER_STARTING, /* the minimum has yet to run */
	TPU_ROSTER_RUNNING,
	TPU_ROSTER_WAITING, /* below the minimum */
};

struct tpu_roster_limits {
	uint32_t min_slices;
	uint32_t max_slices;
	uint32_t start_timeout_s; /* 0 for none */
	uint32_t rejoin_timeout_s;
	uint32_t max_restarts;
	bool restarts_always; /* even a slice whose workers exit with 0 */
};

/* Start it as { .limits = ..., .since_ms = now }. */
struct tpu_roster {
	struct tpu_roster_limits limits;
	enum tpu_roster_phase phase;
	int64_t since_ms; /* of the phase */
	uint32_t epoch;   /* grows whenever a slice joins or leaves */
	struct tpu_member members[TPU_MAX_SLICES];
};

const char *tpu_member_state_name(enum tpu_member_state state);

/* Whether it has a job that has not been seen to end. */
bool tpu_member_has_job(const struct tpu_member *member);

/* For a member that has a job. Returns whether the slice has just joined. */
bool tpu_roster_see(struct tpu_roster *roster, uint32_t id, const struct tpu_sighting *sighting,
		    int64_t now_ms);

/* Forgets the member's job, which counts as no failure. It is due a new one at due_ms. */
void tpu_roster_dismiss(struct tpu_roster *roster, uint32_t id, const char *reason, int64_t due_ms);

/* Slices from max_slices on are dismissed for good. */
void tpu_roster_resize(struct tpu_roster *roster, uint32_t min_slices, uint32_t max_slices);

uint32_t tpu_roster_count(const struct tpu_roster *roster, enum tpu_member_state state);

/* Moves the phase on. Fails once the minimum is out of reach or has been waited for long enough. */
enum tpu_status tpu_roster_judge(struct tpu_roster *roster, int64_t now_ms, struct tpu_error *err);

/* Adds the roster's part of the membership file to document. */
void tpu_roster_write(const struct tpu_roster *roster, struct json_object *document);

void tpu_roster_clear(struct tpu_roster *roster);
