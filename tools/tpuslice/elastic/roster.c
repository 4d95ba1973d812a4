#include "tools/tpuslice/elastic/roster.h"

#include <stdlib.h>

#include "lib/model/inventory/hostlist.h"
#include "lib/model/inventory/inventory.h"

/* A slice that has run this long starts its count of failures anew. */
#define PROGRESS_MS 600000
#define MAX_BACKOFF_DOUBLINGS 6

const char *tpu_member_state_name(enum tpu_member_state state)
{
	static const char *const names[] = {
		[TPU_MEMBER_LOST] = "lost",         [TPU_MEMBER_PENDING] = "pending",
		[TPU_MEMBER_FORMING] = "forming",   [TPU_MEMBER_RUNNING] = "running",
		[TPU_MEMBER_LEAVING] = "leaving",   [TPU_MEMBER_FINISHED] = "finished",
		[TPU_MEMBER_GIVEN_UP] = "given-up",
	};

	return names[state];
}

bool tpu_member_has_job(const struct tpu_member *member)
{
	return member->state > TPU_MEMBER_LOST && member->state < TPU_MEMBER_FINISHED;
}

static void plan_replacement(struct tpu_member *member, uint32_t max_restarts, int64_t now_ms)
{
	uint32_t doublings = member->n_failures++;

	if (member->n_failures > max_restarts)
		member->state = TPU_MEMBER_GIVEN_UP;
	if (doublings > MAX_BACKOFF_DOUBLINGS)
		doublings = MAX_BACKOFF_DOUBLINGS;
	member->due_ms = now_ms + ((int64_t)1000 << doublings);
}

bool tpu_roster_see(struct tpu_roster *roster, uint32_t id, const struct tpu_sighting *sighting,
		    int64_t now_ms)
{
	struct tpu_member *member = &roster->members[id];
	bool ran = member->state == TPU_MEMBER_RUNNING;
	bool runs = sighting->state == TPU_MEMBER_RUNNING;
	/* A whole restart can fall between two looks. */
	bool stayed = ran && runs && member->restart_count == sighting->restart_count;

	if (ran && now_ms - member->joined_ms >= PROGRESS_MS)
		member->n_failures = 0;
	if ((ran || runs) && !stayed)
		roster->epoch++;
	member->state = sighting->state;
	if (member->state == TPU_MEMBER_FINISHED && roster->limits.restarts_always)
		member->state = TPU_MEMBER_LOST;
	member->restart_count = sighting->restart_count;
	tpu_copy(member->reason, sizeof(member->reason), sighting->reason);
	tpu_make_printable(member->reason);
	if (member->state == TPU_MEMBER_LOST)
		plan_replacement(member, roster->limits.max_restarts, now_ms);
	if (!runs || stayed)
		return false;
	member->joined_ms = now_ms;
	member->n_joins++;
	return true;
}

void tpu_roster_dismiss(struct tpu_roster *roster, uint32_t id, const char *reason, int64_t due_ms)
{
	struct tpu_member *member = &roster->members[id];

	roster->epoch += member->state == TPU_MEMBER_RUNNING;
	member->state = TPU_MEMBER_LOST;
	member->holds_hosts = false;
	member->due_ms = due_ms;
	tpu_copy(member->reason, sizeof(member->reason), reason);
}

void tpu_roster_resize(struct tpu_roster *roster, uint32_t min_slices, uint32_t max_slices)
{
	for (uint32_t id = max_slices; id < roster->limits.max_slices; id++) {
		tpu_roster_dismiss(roster, id, "", 0);
		roster->members[id].n_failures = 0;
	}
	roster->limits.min_slices = min_slices;
	roster->limits.max_slices = max_slices;
}

uint32_t tpu_roster_count(const struct tpu_roster *roster, enum tpu_member_state state)
{
	uint32_t count = 0;

	for (uint32_t id = 0; id < roster->limits.max_slices; id++)
		count += roster->members[id].state == state;
	return count;
}

enum tpu_status tpu_roster_judge(struct tpu_roster *roster, int64_t now_ms, struct tpu_error *err)
{
	const struct tpu_roster_limits *limits = &roster->limits;
	uint32_t n_given_up = tpu_roster_count(roster, TPU_MEMBER_GIVEN_UP);
	uint32_t n_present = tpu_roster_count(roster, TPU_MEMBER_RUNNING) +
			     tpu_roster_count(roster, TPU_MEMBER_FINISHED);
	bool starting = roster->phase == TPU_ROSTER_STARTING;
	uint32_t timeout_s = starting ? limits->start_timeout_s : limits->rejoin_timeout_s;

	for (uint32_t id = 0; starting && id < limits->max_slices; id++)
		n_present -= roster->members[id].state == TPU_MEMBER_RUNNING &&
			     roster->members[id].is_loading;
	if (n_present >= limits->min_slices) {
		roster->phase = TPU_ROSTER_RUNNING;
		return TPU_OK;
	}
	if (roster->phase == TPU_ROSTER_RUNNING) {
		roster->phase = TPU_ROSTER_WAITING;
		roster->since_ms = now_ms;
	}
	if (limits->max_slices - n_given_up < limits->min_slices)
		return tpu_fail(err, TPU_NEVER_FITS,
				"%u of %u slices failed too often, which leaves fewer than %u; see "
				"their output, or raise --max-restarts",
				n_given_up, limits->max_slices, limits->min_slices);
	if (!timeout_s || now_ms - roster->since_ms < (int64_t)timeout_s * 1000)
		return TPU_OK;
	return tpu_fail(err, TPU_TIMEOUT,
			"only %u of the %u slices needed ran after %u s; lower the minimum of "
			"--tpu-slices, or raise --%s-timeout",
			n_present, limits->min_slices, timeout_s, starting ? "start" : "rejoin");
}

static void write_whereabouts(const struct tpu_member *member, struct json_object *entry)
{
	struct json_object *hosts = tpu_json_add_array(entry, "hosts");
	struct tpu_names names;

	tpu_json_set_string(entry, "address", member->address);
	tpu_hostlist_expand(member->hosts, (size_t)TPU_MAX_CUBES * TPU_CUBE_HOSTS, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		tpu_json_push(hosts, json_object_new_string(names.items[i]));
	tpu_names_clear(&names);
}

static void write_member(const struct tpu_member *member, uint32_t id, struct json_object *entry)
{
	tpu_json_set_int(entry, "id", id);
	tpu_json_set_string(entry, "state", tpu_member_state_name(member->state));
	tpu_json_set_int(entry, "job", member->job_id);
	tpu_json_set_int(entry, "restart_count", member->restart_count);
	tpu_json_set_int(entry, "joins", member->n_joins);
	if (member->state == TPU_MEMBER_RUNNING)
		write_whereabouts(member, entry);
	else
		tpu_json_set_string(entry, "reason", member->reason);
}

void tpu_roster_write(const struct tpu_roster *roster, struct json_object *document)
{
	static const char *const phases[] = {
		[TPU_ROSTER_STARTING] = "starting",
		[TPU_ROSTER_RUNNING] = "running",
		[TPU_ROSTER_WAITING] = "waiting",
	};
	struct json_object *running;
	struct json_object *slices;

	tpu_json_set_int(document, "epoch", roster->epoch);
	tpu_json_set_string(document, "state", phases[roster->phase]);
	tpu_json_set_int(document, "min_slices", roster->limits.min_slices);
	tpu_json_set_int(document, "max_slices", roster->limits.max_slices);
	running = tpu_json_add_array(document, "running");
	slices = tpu_json_add_array(document, "slices");
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		const struct tpu_member *member = &roster->members[id];

		write_member(member, id, tpu_json_push_object(slices));
		if (member->state == TPU_MEMBER_RUNNING)
			tpu_json_push(running, json_object_new_int64(id));
	}
}

void tpu_roster_clear(struct tpu_roster *roster)
{
	for (uint32_t id = 0; id < TPU_MAX_SLICES; id++) {
		free(roster->members[id].hosts);
		roster->members[id].hosts = NULL;
	}
}
