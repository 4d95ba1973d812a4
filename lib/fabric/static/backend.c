/*
 * Fabric=static: slices whose shape was fixed at creation, so there is nothing to form. The health
 * of their hosts is unknown unless StaticHealthProgram tells it.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/fabric/exec/protocol.h"

#define HEALTH_CHECK_MS 10000

static enum tpu_status create(const struct tpu_config *config, const char *state_directory,
			      void **self, struct tpu_error *err)
{
	struct tpu_exec_program *health = tpu_alloc(1, sizeof(*health));

	(void)state_directory;
	(void)err;
	*health = (struct tpu_exec_program){ config->static_health_program, &config->inventory };
	*self = health;
	return TPU_OK;
}

/* Sets *broken if the program finds a fault in any of the slices. */
static enum tpu_status find_fault(const struct tpu_exec_program *health,
				  const struct tpu_slice *slices, size_t n_slices,
				  int64_t deadline_ms, bool *broken, struct tpu_error *err)
{
	struct tpu_survey survey;
	enum tpu_status status;

	*broken = false;
	if (!health->path)
		return TPU_OK;
	status = tpu_exec_survey_slices(health, slices, n_slices, deadline_ms, &survey, err);
	for (uint32_t host = 0; survey.cubes && host < health->inventory->n_cubes * TPU_CUBE_HOSTS;
	     host++) {
		enum tpu_host_state state =
			survey.cubes[host / TPU_CUBE_HOSTS].hosts[host % TPU_CUBE_HOSTS];

		*broken |= state >= TPU_HOST_CHIP_ERROR && state <= TPU_HOST_MISSING;
	}
	tpu_survey_clear(&survey);
	return status;
}

static enum tpu_status form(void *self, const struct tpu_slice *slices, size_t n_slices,
			    int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err)
{
	bool broken;

	(void)suspects;
	/* A health program that fails or hangs is no reason to keep a job from starting. */
	find_fault(self, slices, n_slices, MIN(deadline_ms, tpu_now_ms() + HEALTH_CHECK_MS),
		   &broken, err);
	return broken ? tpu_fail(err, TPU_HARDWARE, "its fixed slice is not whole") : TPU_OK;
}

static enum tpu_status deform(void *self, const struct tpu_slice *slices, size_t n_slices,
			      int64_t deadline_ms, struct tpu_error *err)
{
	(void)self, (void)slices, (void)n_slices, (void)deadline_ms, (void)err;
	return TPU_OK;
}

static enum tpu_status probe(void *self, const struct tpu_slice *slice, int64_t deadline_ms,
			     enum tpu_slice_state *state, struct tpu_error *err)
{
	bool broken;
	enum tpu_status status = find_fault(self, slice, 1, deadline_ms, &broken, err);

	if (status == TPU_OK)
		*state = broken ? TPU_SLICE_FAILED : TPU_SLICE_ACTIVE;
	return status;
}

static enum tpu_status survey(void *self, const uint32_t *cubes, size_t n_cubes,
			      int64_t deadline_ms, struct tpu_survey *result, struct tpu_error *err)
{
	const struct tpu_exec_program *health = self;

	if (health->path)
		return tpu_exec_survey(health, cubes, n_cubes, deadline_ms, result, err);
	for (size_t i = 0; i < n_cubes; i++)
		result->cubes[cubes[i]].answered = true;
	return TPU_OK;
}

const struct tpu_backend tpu_static_backend = {
	.create = create,
	.destroy = free,
	.form = form,
	.deform = deform,
	.probe = probe,
	.survey = survey,
};
