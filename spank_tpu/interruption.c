#include "spank_tpu/interruption.h"

#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/client/controller.h"

#define FIRST_PAUSE_MS 20
#define LONGEST_PAUSE_MS 1000

bool tpu_interruption_open(struct tpu_interruption *self, uint32_t job_id)
{
	self->failure = (struct tpu_failure){ 0 };
	tpu_slurm_adopt();
	if (tpu_job_load_interrupted(job_id, &self->job, &self->failure, NULL) != TPU_OK)
		return false;
	self->attempt = *tpu_history_back(&self->job.record.history, 0);
	self->pause_ms = FIRST_PAUSE_MS;
	return true;
}

void tpu_interruption_close(struct tpu_interruption *self)
{
	tpu_job_clear(&self->job);
}

bool tpu_interruption_spares_script(const struct tpu_interruption *self)
{
	const struct tpu_recovery *recovery = &self->job.record.recovery;

	return recovery->warning == TPU_WARNING_SCRIPT && recovery->phase != TPU_PHASE_KILLED;
}

bool tpu_interruption_lasts(struct tpu_interruption *self)
{
	enum tpu_status status;
	struct tpu_job fresh;

	if (self->attempt.end)
		return false;
	tpu_sleep_ms(self->pause_ms);
	self->pause_ms = MIN(self->pause_ms * 3 / 2, LONGEST_PAUSE_MS);
	status = tpu_job_load_attempt(self->job.id, self->attempt.restart_count, &fresh, NULL);
	if (status == TPU_OK) {
		tpu_job_clear(&self->job);
		self->job = fresh;
	}
	/* While slurmctld is away, nothing ends. */
	return status != TPU_NOT_FOUND;
}
