/*
 * One line of events.log: words for people, and then tab-separated KEY=VALUE fields for programs.
 * Every value is made printable, so none holds a tab. docs/formats.md describes the line.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/client/job.h"

/* clang-format off */
#define TPU_EVENT_KINDS(ROW) \
	ROW(NOTE, "note") \
	ROW(START, "start") \
	ROW(FORM, "form") \
	ROW(DEFORM, "deform") \
	ROW(KEEP, "keep") \
	ROW(INTERRUPT, "interrupt") \
	ROW(END, "end") \
	ROW(RESTART, "restart") \
	ROW(FALLBACK, "fallback") \
	ROW(MOVE, "move") \
	ROW(HOLD, "hold") \
	ROW(RELEASE, "release") \
	ROW(FAULT, "fault") \
	ROW(STRIKE, "strike") \
	ROW(MARK, "mark") \
	ROW(DRAIN, "drain") \
	ROW(RESUME, "resume") \
	ROW(RETURN, "return") \
	ROW(GAP, "gap") \
	ROW(NOTIFY, "notify") \
	ROW(CENSUS, "census") \
	ROW(STATE, "state") \
	ROW(RUNNING, "running")
/* clang-format on */

#define TPU_EVENT_IDENTIFIER(identifier, name) TPU_EVENT_##identifier,
enum tpu_event_kind {
	TPU_EVENT_KINDS(TPU_EVENT_IDENTIFIER) TPU_EVENT_KIND_COUNT
};

/* It owns nothing. What does not apply is NULL or 0. */
struct tpu_event {
	time_t time; /* when it was written */
	enum tpu_event_kind kind;
	const char *actor; /* the program that wrote it */
	const char *by;    /* who ordered it, if not that program */
	const char *detail;
	const char *hosts; /* a host list */
	const char *cause;
	int64_t at; /* when it happened, if that was earlier */

	uint32_t job;
	const char *user;
	const char *account;
	const char *name;

	/* An attempt of that job, as far as it had come; start is 0 for none. */
	int64_t restart;
	int64_t start;
	int64_t ready;
	int64_t end;
	int64_t hung;
	const char *shape;
	const char *after; /* the cause of the restart that this attempt is */

	/* For `tpuslice report`: what the hosts are while no job has them. */
	const char *class;
	int64_t chips; /* of each host; in a census, of all */
	int64_t unfit;
};

const char *tpu_event_kind_name(enum tpu_event_kind kind);

/* The others only keep the books for `tpuslice report`. */
static inline bool tpu_event_is_news(const struct tpu_event *event)
{
	return event->kind < TPU_EVENT_CENSUS;
}

static inline time_t tpu_event_moment(const struct tpu_event *event)
{
	return event->at ? event->at : event->time;
}

/* The name of a user, or else the number. It is valid until another user is asked for. */
const char *tpu_user_name(uid_t user);

/* An event of the job and one of its attempts, which may be NULL. It lasts until the next call. */
struct tpu_event tpu_event_of_job(enum tpu_event_kind kind, const struct tpu_job *job,
				  const struct tpu_attempt *attempt);

/* The line, with its newline. The caller frees it. */
char *tpu_event_format(const struct tpu_event *event);

/* Takes apart a line that has no newline; the event points into it. False if it is no event. */
bool tpu_event_parse(char *line, struct tpu_event *event);

/* The caller puts the result. */
struct json_object *tpu_event_json(const struct tpu_event *event);
