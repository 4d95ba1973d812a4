#include "tools/tpuslice/elastic/readiness.h"

#include <signal.h>

#include "tools/tpuslice/elastic/submit.h"

#define STOP_GRACE_S 1

/* 0A is the state LISTEN. */
static enum tpu_status start_step(struct tpu_child *step, const struct tpu_member *member,
				  uint32_t port, struct tpu_error *err)
{
	struct tpu_text line = { 0 };
	enum tpu_status status;

	tpu_submit_begin_step(&line, "", member->job_id, member->hosts);
	tpu_text_printf(
		&line,
		" --job-name=tpuslice-ready /bin/sh -c 'PATH=/usr/bin:/bin; until grep -qs "
		"\":%04X 0*:0000 0A \" /proc/net/tcp /proc/net/tcp6; do sleep 1; done' 2>/dev/null",
		port);
	step->name = "srun";
	status =
		tpu_child_start(step, (char *[]){ "/bin/sh", "-c", line.data, NULL }, SIGTERM, err);
	tpu_text_clear(&line);
	return status;
}

enum tpu_status tpu_readiness_look(struct tpu_readiness *readiness, struct tpu_roster *roster,
				   uint32_t port, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		struct tpu_member *member = &roster->members[id];
		struct tpu_child *step = &readiness->steps[id];
		bool is_busy = tpu_child_runs(step);

		member->is_loading =
			is_busy || step->exit_status || readiness->joins[id] != member->n_joins;
		if (status != TPU_OK || is_busy || !member->is_loading ||
		    member->state != TPU_MEMBER_RUNNING)
			continue;
		status = start_step(step, member, port, err);
		if (status == TPU_OK)
			readiness->joins[id] = member->n_joins;
	}
	return status;
}

void tpu_readiness_close(struct tpu_readiness *readiness)
{
	for (size_t id = 0; id < TPU_MAX_SLICES; id++)
		tpu_child_stop(&readiness->steps[id], STOP_GRACE_S);
}
