/* One round: survey the cubes whose turn it is, then act on their answers and nothing else. */
#include "lib/base/clock.h"
#include "tools/tpuslice/watch/watcher.h"

#define ANSWER_MS 5000
/* A cube with a slice or a fault in it takes several requests. */
#define REQUESTS_PER_CUBE 4
/* Of FabricRequestRate. What is left over lets the cubes of a failed slice be read in a burst. */
#define PLANNED_PERCENT 80
/* The cubes of a larger slice that has failed are read in their turn, after its job is ended. */
#define CUBES_READ_AT_ONCE 16
#define SURVEYS_PER_REMNANT_SEARCH 3

/* 0 for no limit. */
static uint32_t reads_a_minute(const struct tpu_watcher *watcher)
{
	return watcher->reads_a_minute ? watcher->reads_a_minute
				       : 60 * watcher->site.config->fabric_request_rate;
}

static void choose_cubes(struct tpu_watcher *watcher)
{
	const struct tpu_config *config = watcher->site.config;
	struct tpu_tables *tables = &watcher->tables;
	struct tpu_pace pace = {
		.probe_ms = config->probe_interval_ms,
		.survey_ms = config->survey_interval_s * 1000LL,
		.requests = UINT32_MAX,
	};

	if (reads_a_minute(watcher) && !watcher->once)
		pace.requests = (uint64_t)reads_a_minute(watcher) * config->probe_interval_ms *
				PLANNED_PERCENT / 100 / 60000;
	tables->n_chosen = tpu_survey_choose(tables->turns, config->inventory.n_cubes, pace,
					     tpu_now_ms(), tables->chosen);
}

static void choose_also(struct tpu_tables *tables, uint32_t cube)
{
	for (size_t i = 0; i < tables->n_chosen; i++)
		if (tables->chosen[i] == cube)
			return;
	tables->chosen[tables->n_chosen++] = cube;
}

/*
 * A job must not restart before the host that broke its slice is drained. That host may be in a
 * cube that was not asked, or have been read a moment before it broke. Returns whether to survey
 * again.
 */
static bool choose_cubes_of_failed_slices(struct tpu_watcher *watcher,
					  const struct tpu_survey *survey)
{
	bool found = false;

	for (size_t i = 0; i < survey->n_slices; i++) {
		const struct tpu_seen_slice *seen = &survey->slices[i];

		for (size_t j = 0; seen->state == TPU_SLICE_FAILED && j < watcher->jobs.count;
		     j++) {
			const struct tpu_granted *granted = &watcher->granted[j];

			if (!granted->n_cubes || granted->n_cubes > CUBES_READ_AT_ONCE ||
			    !tpu_grant_names(&watcher->jobs.items[j].record.grant,
					     seen->slice.owner))
				continue;
			found = true;
			for (size_t k = 0; k < granted->n_cubes; k++)
				choose_also(&watcher->tables, granted->cubes[k]);
		}
	}
	return found;
}

static bool all_cubes_answer(const struct tpu_watcher *watcher)
{
	for (uint32_t cube = 0; cube < watcher->site.config->inventory.n_cubes; cube++)
		if (watcher->tables.turns[cube].failures)
			return false;
	return true;
}

static void survey_chosen(struct tpu_watcher *watcher, struct tpu_survey *survey)
{
	struct tpu_tables *tables = &watcher->tables;
	int64_t start_ms = tpu_now_ms();
	uint32_t rate = reads_a_minute(watcher);
	int64_t pacing_ms = rate ? (int64_t)tables->n_chosen * REQUESTS_PER_CUBE * 60000 / rate : 0;
	struct tpu_error err = { 0 };
	enum tpu_status status =
		tpu_fabric_survey(watcher->site.fabric, tables->chosen, tables->n_chosen,
				  start_ms + pacing_ms + ANSWER_MS, survey, &err);

	for (size_t i = 0; i < tables->n_chosen; i++) {
		bool answered = survey->cubes[tables->chosen[i]].answered;

		tpu_turn_take(&tables->turns[tables->chosen[i]], answered, start_ms);
		watcher->beat.tallies[TPU_TALLY_SURVEYS]++;
		watcher->beat.tallies[TPU_TALLY_UNANSWERED] += !answered;
	}
	for (uint32_t cube = 0; cube < watcher->site.config->inventory.n_cubes; cube++)
		if (survey->cubes[cube].has_news)
			tpu_turn_put_first(&tables->turns[cube]);
	watcher->reads_a_minute =
		survey->reads_a_minute ? survey->reads_a_minute : watcher->reads_a_minute;
	tpu_watch_pause_pods(watcher, survey, &err);
	if (status != TPU_OK)
		tpu_watch_note(watcher, TPU_TROUBLE_FABRIC, &err);
	else if (all_cubes_answer(watcher))
		tpu_watch_note(watcher, TPU_TROUBLE_FABRIC, NULL);
}

/* At most one pod a round, so that the probes keep their pace. */
static void search_for_remnants(struct tpu_watcher *watcher)
{
	const struct tpu_config *config = watcher->site.config;
	int64_t interval_ms = config->survey_interval_s * 1000LL * SURVEYS_PER_REMNANT_SEARCH;

	for (uint32_t pod = 0; pod < config->inventory.n_pods; pod++) {
		int64_t *due_ms = &watcher->tables.pods[pod].remnants_due_ms;
		struct tpu_survey survey = { 0 };
		struct tpu_error err;

		if (tpu_now_ms() < *due_ms)
			continue;
		if (tpu_fabric_survey_remnants(watcher->site.fabric, &config->inventory.pods[pod],
					       tpu_now_ms() + ANSWER_MS, &survey, &err) == TPU_OK)
			tpu_watch_remove_orphans(watcher, &survey);
		else
			tpu_watch_note(watcher, TPU_TROUBLE_FABRIC, &err);
		tpu_survey_clear(&survey);
		*due_ms = tpu_now_ms() + interval_ms;
		if (!watcher->once)
			break;
	}
}

void tpu_watch_run_round(struct tpu_watcher *watcher)
{
	struct tpu_survey survey = { 0 };
	bool slurm_answers =
		tpu_watch_read_jobs(watcher, false) && tpu_watch_read_nodes(watcher, false);

	tpu_watch_record(watcher, slurm_answers);
	if (!slurm_answers)
		return;
	tpu_watch_note(watcher, TPU_TROUBLE_SLURM, NULL);
	watcher->round++;
	choose_cubes(watcher);
	if (watcher->tables.n_chosen)
		survey_chosen(watcher, &survey);
	if (choose_cubes_of_failed_slices(watcher, &survey)) {
		tpu_survey_clear(&survey);
		survey_chosen(watcher, &survey);
	}
	if (survey.cubes) {
		tpu_watch_weigh_hosts(watcher, &survey);
		tpu_watch_settle_hosts(watcher, &survey);
		tpu_watch_check_jobs(watcher, &survey);
		tpu_watch_remove_orphans(watcher, &survey);
	}
	tpu_survey_clear(&survey);
	tpu_watch_tend_marks(watcher);
	tpu_watch_tend_queue(watcher);
	tpu_watch_form_ahead(watcher);
	if (all_cubes_answer(watcher))
		search_for_remnants(watcher);
}
