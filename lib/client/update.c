#include "lib/client/update.h"

#include "lib/client/controller.h"
#include "lib/client/rpc.h"

static enum tpu_status send_update(uint32_t id, job_desc_msg_t *update, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);

	if (status != TPU_OK)
		return status;
	compat_job_id(update) = id;
	return tpu_rpc_status(slurm_update_job(update), err, "update job %u", id);
}

enum tpu_status tpu_job_set_comment(uint32_t id, const char *comment, struct tpu_error *err)
{
	job_desc_msg_t update;

	slurm_init_job_desc_msg(&update);
	update.comment = (char *)comment;
	return send_update(id, &update, err);
}

enum tpu_status tpu_job_set_time_limit(uint32_t id, uint32_t minutes, struct tpu_error *err)
{
	job_desc_msg_t update;

	slurm_init_job_desc_msg(&update);
	update.time_limit = minutes ? minutes : INFINITE;
	return send_update(id, &update, err);
}

enum tpu_status tpu_job_release(uint32_t id, struct tpu_error *err)
{
	job_desc_msg_t update;

	slurm_init_job_desc_msg(&update);
	update.priority = INFINITE;
	return send_update(id, &update, err);
}
