/* An explanation in words. */
#include "lib/policy/explain/explain.h"

#include "lib/model/record/notes.h"

#define DAY_S 86400
/* Slurm expects a job with no time limit to end in a year. */
#define IN_SIGHT_S (180 * DAY_S)
#define PAUSED "the fabric is unavailable, and the job starts when it is back"
#define ADVICE "; to take it: scontrol update job %u comment="

const char *const tpu_obstacle_names[TPU_OBSTACLE_KINDS] = {
	[TPU_OBSTACLE_BROKEN] = "broken",     [TPU_OBSTACLE_FOREIGN] = "foreign",
	[TPU_OBSTACLE_DEGRADED] = "degraded", [TPU_OBSTACLE_ENDING] = "ending",
	[TPU_OBSTACLE_SPARE] = "spare",       [TPU_OBSTACLE_CLAIMED] = "claimed",
	[TPU_OBSTACLE_BUSY] = "busy",         [TPU_OBSTACLE_UNFIT] = "unfit",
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
		tpu_text_printf(text, "job %u", obstacle->job_id);
	else
		tpu_text_printf(text, "other work");
	tpu_text_printf(text, " %s %s",
			obstacle->kind == TPU_OBSTACLE_BUSY ? "holds" : "has claimed", place);
	if (n_more_cubes)
		tpu_text_printf(text, " and %u more", n_more_cubes);
	if (obstacle->until < TPU_FOREVER)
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
	else if (explanation->earliest_start == query->now)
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
	uint32_t n_jobs = 0;

	add_need(explanation, text);
	if (explanation->fragmented)
		tpu_text_printf(text, "; %u hosts are idle but fragmented",
				explanation->n_idle_hosts);
	for (uint32_t i = 0; i < explanation->n_obstacles; i++) {
		const struct tpu_obstacle *obstacle = &explanation->obstacles[i];

		if ((obstacle->kind < TPU_OBSTACLE_CLAIMED ? n_faults++ : n_jobs++) >= max_each) {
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

void tpu_explanation_advise(const struct tpu_explanation *explanation,
			    const struct tpu_job_record *record, struct tpu_text *text)
{
	/* Listed fallbacks must be smaller than the shape. */
	bool has_list = record->request.fallback.mode == TPU_FALLBACK_LIST;

	if (record->recovery.phase == TPU_PHASE_WAITING && explanation->would_start.n_axes)
		tpu_text_printf(text,
				has_list ? ADVICE "'tpu-topology=%s tpu-fallback=none'"
					 : ADVICE "tpu-topology=%s",
				explanation->query.job_id,
				tpu_shape_name(explanation->would_start).text);
}
