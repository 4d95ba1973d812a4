/* An explanation in words. */
#include "lib/policy/explain/explain.h"

#include "lib/model/record/notes.h"

#define DAY_S 86400
/* Slurm expects a job with no time limit to end in a year. */
#define IN_SIGHT_S (180 * DAY_S)
#define PAUSED "the fabric is unavailable, and the job starts when it is back"

const char *const tpu_obstacle_names[TPU_OBSTACLE_KINDS] = {
	[TPU_OBSTACLE_BROKEN] = "broken",     [TPU_OBSTACLE_FOREIGN] = "foreign",
	[TPU_OBSTACLE_DEGRADED] = "degraded", [TPU_OBSTACLE_ENDING] = "ending",
	[TPU_OBSTACLE_SPARE] = "spare",       [TPU_OBSTACLE_CLAIMED] = "claimed",
	[TPU_OBSTACLE_BUSY] = "busy",         [TPU_OBSTACLE_UNFIT] = "unfit",
	[TPU_OBSTACLE_RESERVED] = "reserved", [TPU_OBSTACLE_PLANNED] = "planned",
};

static void add_time(const char *preposition, time_t when, time_t now, struct tpu_text *text)
{
	char clock[32];
	struct tm local;

	if (when - now > IN_SIGHT_S) {
		tpu_text_printf(text, " with no time limit");
	} else if (localtime_r(&when, &local)) {
		if (when > now && when - now < DAY_S)
			strftime(clock, sizeof(clock), "%H:%M", &local);
		else
			strftime(clock, sizeof(clock), "%m-%d %H:%M", &local);
		tpu_text_printf(text, " %s %s", preposition, clock);
	}
}

static const char *place_name(const struct tpu_inventory *inventory, uint32_t host)
{
	const struct tpu_fixed_slice *fixed = tpu_inventory_fixed_slice(inventory, host);

	return fixed ? fixed->name : inventory->cubes[host / TPU_CUBE_HOSTS].name;
}

static void add_holder(const char *place, const struct tpu_obstacle *obstacle, time_t now,
		       struct tpu_text *text)
{
	uint32_t n_more_cubes = (obstacle->n_hosts - 1) / TPU_CUBE_HOSTS;

	if (obstacle->until <= now + 1) {
		tpu_text_printf(text, "%s is being released", place);
		return;
	}
	if (obstacle->job_id)
		tpu_text_printf(text, "job %s", obstacle->name.text);
	else
		tpu_text_printf(text, "other work");
	tpu_text_printf(text, " %s %s",
			obstacle->kind == TPU_OBSTACLE_BUSY ? "holds" : "has claimed", place);
	if (n_more_cubes)
		tpu_text_printf(text, " and %u more", n_more_cubes);
	if (obstacle->until < TPU_FOREVER)
		add_time("until", obstacle->until, now, text);
}

static void add_booking(const char *place, const struct tpu_obstacle *obstacle, time_t now,
			struct tpu_text *text)
{
	const char *name = obstacle->name.text;

	if (obstacle->kind == TPU_OBSTACLE_RESERVED)
		tpu_text_printf(text, "%s%s holds %s", *name ? "reservation " : "a reservation",
				name, place);
	else
		tpu_text_printf(text, "%s%s comes first, and needs %s",
				*name ? "job " : "other work", name, place);
	if (obstacle->n_hosts > TPU_CUBE_HOSTS)
		tpu_text_printf(text, " and %u more", (obstacle->n_hosts - 1) / TPU_CUBE_HOSTS);
	if (obstacle->from > now && obstacle->from - now <= IN_SIGHT_S)
		add_time("from", obstacle->from, now, text);
	else if (obstacle->kind == TPU_OBSTACLE_RESERVED && obstacle->until > now &&
		 obstacle->until - now <= IN_SIGHT_S)
		add_time("until", obstacle->until, now, text);
}

static void add_obstacle(const struct tpu_inventory *inventory, const struct tpu_obstacle *obstacle,
			 time_t now, struct tpu_text *text)
{
	const char *place = place_name(inventory, obstacle->first_host);

	switch (obstacle->kind) {
	case TPU_OBSTACLE_BROKEN:
		tpu_text_printf(text, "%s lacks %s", place,
				inventory->hosts[obstacle->first_host].name);
		if (obstacle->n_hosts > 1)
			tpu_text_printf(text, " and %u more", obstacle->n_hosts - 1);
		break;
	case TPU_OBSTACLE_FOREIGN:
		tpu_text_printf(text, "%s has a slice formed outside Slurm", place);
		break;
	case TPU_OBSTACLE_UNFIT:
		tpu_text_printf(text,
				"%s has a fault between its hosts, and serves only smaller shapes",
				place);
		break;
	case TPU_OBSTACLE_DEGRADED:
		tpu_text_printf(text, "%s is degraded", place);
		break;
	case TPU_OBSTACLE_SPARE:
		tpu_text_printf(text, "%s is a spare", place);
		break;
	case TPU_OBSTACLE_ENDING:
		tpu_text_printf(text, "%s goes out of service", place);
		add_time("at", obstacle->until, now, text);
		tpu_text_printf(text, ", within the job's time limit");
		break;
	case TPU_OBSTACLE_RESERVED:
	case TPU_OBSTACLE_PLANNED:
		add_booking(place, obstacle, now, text);
		break;
	default:
		add_holder(place, obstacle, now, text);
	}
}

static void add_slices(const struct tpu_query *query, struct tpu_text *text)
{
	tpu_text_printf(text, TPU_REASON_START "%u slice%s of %s", query->min_slices,
			tpu_plural(query->min_slices), tpu_shape_name(query->shape).text);
}

static void add_free_shape(const struct tpu_explanation *explanation, struct tpu_text *text)
{
	const struct tpu_way_in *shorter = &explanation->shorter;

	if (shorter->minutes)
		tpu_text_printf(text, "; %s would start now with a time limit of %u minute%s",
				shorter->shape.n_axes ? tpu_shape_name(shorter->shape).text : "it",
				shorter->minutes, tpu_plural(shorter->minutes));
	if (explanation->would_start.n_axes)
		tpu_text_printf(text, "; %s would start now",
				tpu_shape_name(explanation->would_start).text);
}

static void add_need(const struct tpu_explanation *explanation, struct tpu_text *text)
{
	const struct tpu_query *query = &explanation->query;
	uint32_t n_cubes = explanation->cubes_per_slice;

	if (n_cubes)
		tpu_text_printf(text, TPU_REASON_START "%u whole cube%s in %s", n_cubes,
				tpu_plural(n_cubes), explanation->pod->name);
	else
		add_slices(query, text);
	if (!explanation->pod)
		tpu_text_printf(text, ", but no %s host in its partition suits the job",
				query->generation->name);
	else if (explanation->paused)
		tpu_text_printf(text, ", but " PAUSED);
	else if (explanation->is_next)
		tpu_text_printf(text, ", free now, so it waits for Slurm's own reason");
	else
		tpu_text_printf(text, ", %u free%s", explanation->n_free,
				query->required ? ", and the hosts of --nodelist" : "");
}

void tpu_explanation_summarise(const struct tpu_inventory *inventory,
			       const struct tpu_explanation *explanation, uint32_t max_each,
			       struct tpu_text *text)
{
	uint32_t n_left_out = explanation->n_left_out;
	uint32_t n_faults = 0;
	uint32_t n_bookings = 0;
	uint32_t n_jobs = 0;

	add_need(explanation, text);
	if (explanation->fragmented)
		tpu_text_printf(text, "; %u hosts are idle but fragmented",
				explanation->n_idle_hosts);
	for (uint32_t i = 0; i < explanation->n_obstacles; i++) {
		const struct tpu_obstacle *obstacle = &explanation->obstacles[i];
		uint32_t *n_named = obstacle->kind < TPU_OBSTACLE_RESERVED  ? &n_faults
				    : obstacle->kind < TPU_OBSTACLE_CLAIMED ? &n_bookings
									    : &n_jobs;

		if ((*n_named)++ >= max_each) {
			n_left_out++;
			continue;
		}
		tpu_text_printf(text, "; ");
		add_obstacle(inventory, obstacle, explanation->query.now, text);
	}
	if (n_left_out)
		tpu_text_printf(text, "; %u more in the way", n_left_out);
	add_free_shape(explanation, text);
}

void tpu_explanation_summarise_without_hosts(const struct tpu_explanation *explanation,
					     struct tpu_text *text)
{
	add_slices(&explanation->query, text);
	if (explanation->paused)
		tpu_text_printf(text, ", but " PAUSED);
	add_free_shape(explanation, text);
}

void tpu_way_in_command(struct tpu_way_in way, const struct tpu_job_record *record,
			const char *job_name, struct tpu_text *text)
{
	/* Listed fallbacks must be smaller than the shape. */
	bool has_list = record->request.fallback.mode == TPU_FALLBACK_LIST;

	tpu_text_printf(text, "scontrol update job %s", job_name);
	if (way.minutes)
		tpu_text_printf(text, " timelimit=%u", way.minutes);
	if (way.shape.n_axes)
		tpu_text_printf(text,
				has_list ? " comment='tpu-topology=%s tpu-fallback=none'"
					 : " comment=tpu-topology=%s",
				tpu_shape_name(way.shape).text);
}

void tpu_explanation_advise(const struct tpu_explanation *explanation,
			    const struct tpu_job_record *record, const char *job_name,
			    struct tpu_text *text)
{
	if (record->recovery.phase != TPU_PHASE_WAITING || !explanation->would_start.n_axes)
		return;
	tpu_text_printf(text, "; to take it: ");
	tpu_way_in_command((struct tpu_way_in){ .shape = explanation->would_start }, record,
			   job_name, text);
}
