#include "select_tpuslice/attempt/move.h"

#include "lib/policy/placement/grant.h"
#include "lib/policy/recovery/sizes.h"
#include "select_tpuslice/attempt/stop.h"
#include "select_tpuslice/attempt/timer.h"
#include "select_tpuslice/schedule/trial.h"
#include "select_tpuslice/state/occupancy.h"

#define POLL_MS 2000

/* Only slices of whole cubes use optical links. */
static bool wants_health(const struct tpu_case *self)
{
	return tpu_query_of_record(&self->record, self->cluster->config->default_health)
		       .healthy_only &&
	       tpu_shape_hosts(self->attempt->shape, self->record.chips_per_host) >= TPU_CUBE_HOSTS;
}

/* NULL if the job has none. */
static const char *degraded_cube(const struct tpu_case *self)
{
	struct tpu_cluster *cluster = self->cluster;

	tpu_occupancy_refresh(cluster, self->now, true);
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++)
		if (cluster->board->cubes[cube].degraded &&
		    tpu_cube_mask_of_nodes(cluster->nodes, cube, self->job->node_bitmap))
			return cluster->inventory->cubes[cube].name;
	return NULL;
}

static bool hold_for_move(struct tpu_case *self, struct tpu_target target)
{
	const struct tpu_config *config = self->cluster->config;
	bitstr_t *nodes = tpu_trial_move(self, target);

	if (!nodes)
		return false;
	tpu_case_hold(self, nodes,
		      tpu_recovery_hold_until(config, self->now + config->checkpoint_time_s));
	FREE_NULL_BITMAP(nodes);
	return true;
}

int64_t tpu_move_visit(struct tpu_case *self)
{
	const struct tpu_request *request = &self->record.request;
	const struct tpu_attempt *attempt = self->attempt;
	struct tpu_target same = { attempt->shape, attempt->n_slices, attempt->n_slices };
	char detail[sizeof(attempt->detail)];
	struct tpu_target larger;
	const char *cube;
	bool would_regrow = request->regrow &&
			    tpu_regrow_target(request, attempt->shape, attempt->n_slices, &larger);

	if (!tpu_job_may_requeue(self->job) || (!would_regrow && !wants_health(self)))
		return TPU_NO_VISIT;
	if (!IS_JOB_RUNNING(self->job) || IS_JOB_CONFIGURING(self->job))
		return POLL_MS;
	if (would_regrow && hold_for_move(self, larger)) {
		snprintf(detail, sizeof(detail), "regrowing to %s",
			 tpu_shape_name(larger.shape).text);
		return tpu_stop_doom(self, TPU_ENDING_REGROW, detail, "");
	}
	if (wants_health(self) && (cube = degraded_cube(self)) && hold_for_move(self, same)) {
		snprintf(detail, sizeof(detail), "cube %s is degraded", cube);
		return tpu_stop_doom(self, TPU_ENDING_DEGRADED, detail, "");
	}
	return POLL_MS;
}
