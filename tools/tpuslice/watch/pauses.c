/* Keeps jobs in the queue while a pod's fabric is out, rather than in their prologs. */
#include <sys/param.h>

#include "tools/tpuslice/watch/watcher.h"

/* Fewer silent cubes may be those cubes' own trouble. */
#define SILENT_CUBES 3

static void review(struct tpu_watcher *watcher, uint32_t index, const struct tpu_survey *survey,
		   const struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	const struct tpu_pod *pod = &inventory->pods[index];
	struct tpu_pause *pause = &watcher->tables.pods[index].pause;
	uint16_t *hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));
	bool is_out = err->code == TPU_UNAVAILABLE || err->code == TPU_TIMEOUT;
	bool was_marked = pause->marked_ms;
	bool answered = false;
	uint32_t n_silent = 0;

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		hosts[cube] = inventory->cubes[cube].present;
		answered |= survey->cubes[cube].answered;
		n_silent += watcher->tables.turns[cube].failures != 0;
	}
	if (answered && tpu_pause_end(&watcher->site, pause, hosts))
		tpu_watch_log(watcher, "pod %s takes jobs again", pod->name);
	if (!answered && is_out && n_silent >= MIN(pod->n_cubes, SILENT_CUBES) &&
	    tpu_pause_extend(&watcher->site, pause, hosts) && !was_marked)
		tpu_watch_log(watcher, "paused pod %s: %s", pod->name, err->text);
	free(hosts);
}

void tpu_watch_pause_pods(struct tpu_watcher *watcher, const struct tpu_survey *survey,
			  const struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;

	for (uint32_t pod = 0; pod < inventory->n_pods && !watcher->report_only; pod++)
		if (inventory->pods[pod].fabric != TPU_FABRIC_STATIC)
			review(watcher, pod, survey, err);
}
