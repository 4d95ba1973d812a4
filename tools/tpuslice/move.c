/* tpuslice move: a job's owner, or an admin, has it warned and restarted on other hosts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/job.h"
#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/cli.h"

#define MAX_AVOIDED 4096

static enum tpu_status check_movable(const struct tpu_job *job, struct tpu_error *err)
{
	if (!job->has_record)
		return tpu_fail(err, TPU_NOT_FOUND, "it asked for no TPU slice");
	if (job->state != TPU_JOB_RUNNING || job->configuring)
		return tpu_fail(err, TPU_NOT_NOW, "it is not running");
	if (!job->requeue || job->cron)
		return tpu_fail(err, TPU_CONFLICT,
				"it cannot be requeued; that takes sbatch without --no-requeue");
	if (job->record.recovery.phase != TPU_PHASE_RUNNING ||
	    tpu_move_is_planned(&job->record, time(NULL)))
		return tpu_fail(err, TPU_NOT_NOW, "it is moving or restarting already");
	return TPU_OK;
}

static bool is_among(const struct tpu_names *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++)
		if (strcmp(names->items[i], name) == 0)
			return true;
	return false;
}

static enum tpu_status name_suspects(const struct tpu_job *job, const char *avoid,
				     struct tpu_patch *patch, struct tpu_error *err)
{
	struct tpu_names avoided = { 0 }, own = { 0 };
	enum tpu_status status = tpu_hostlist_expand(avoid, MAX_AVOIDED, &avoided, err);
	char *list;

	if (status == TPU_OK)
		status = tpu_hostlist_expand(job->hosts, job->n_hosts, &own, err);
	for (size_t i = 0; status == TPU_OK && i < avoided.count; i++)
		if (!is_among(&own, avoided.items[i]))
			status = tpu_fail(err, TPU_BAD_INPUT, "it runs on %.200s, and not on %.80s",
					  job->hosts, avoided.items[i]);
	list = tpu_hostlist_compress((const char *const *)avoided.items, avoided.count);
	if (status == TPU_OK &&
	    (!avoided.count || !tpu_copy(patch->suspects, sizeof(patch->suspects), list)))
		status = tpu_fail(err, TPU_BAD_INPUT,
				  "--avoid takes a list of 1 to %zu characters; without it the job "
				  "leaves all its hosts",
				  sizeof(patch->suspects) - 1);
	free(list);
	tpu_names_clear(&avoided);
	tpu_names_clear(&own);
	return status;
}

static enum tpu_status move(const struct tpu_job *job, const char *avoid, const char *to,
			    struct tpu_error *err)
{
	struct tpu_patch patch = { job->restart_count, .cause = TPU_CAUSE_MOVE };
	enum tpu_status status = check_movable(job, err);

	if (status == TPU_OK && avoid)
		status = name_suspects(job, avoid, &patch, err);
	if (status == TPU_OK && to &&
	    (avoid || !*to || !tpu_copy(patch.destination, sizeof(patch.destination), to)))
		status = tpu_fail(
			err, TPU_BAD_INPUT,
			"--to takes a list of 1 to %zu characters, and no --avoid beside it",
			sizeof(patch.destination) - 1);
	if (status != TPU_OK)
		return status;
	snprintf(patch.detail, sizeof(patch.detail), "moved by %s%s%s",
		 getuid() == job->user ? "its owner" : "an admin", avoid ? ", away from " : "",
		 patch.suspects);
	/* Such a move passes jobs that wait, so Slurm takes it from an admin only. */
	status = to ? tpu_job_patch(job->id, &patch, err) : tpu_job_patch_own(job->id, &patch, err);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, TPU_NOT_NOW,
				"no %s are free for its shape, so it runs on where it is",
				to ? "such hosts" : "other hosts");
	return status;
}

static int report(uint32_t id, bool json)
{
	struct json_object *answer;
	struct tpu_job job;
	const char *hosts;

	tpu_job_load(id, &job, NULL);
	hosts = job.record.claim.hosts ? job.record.claim.hosts : job.hosts ? job.hosts : "";
	answer = json ? json_object_new_object() : NULL;
	if (json) {
		tpu_json_set_int(answer, "job", id);
		tpu_json_set_string(answer, "hosts", hosts);
	} else {
		printf("job %u moves to %s; it is warned %s\n", id, hosts,
		       job.record.next.cause ? "once they are formed" : "now");
	}
	tpu_job_clear(&job);
	return json ? tpu_cli_print_json(answer) : TPU_EXIT_OK;
}

int tpu_command_move(int argc, char **argv)
{
	const char *avoid = NULL;
	const char *to = NULL;
	bool json = false;
	const struct tpu_cli_option options[] = {
		{ .name = "avoid",
		  .value = "HOSTS",
		  .help = "those of its hosts that it is to leave (all)",
		  .text = &avoid },
		{ .name = "to",
		  .value = "HOSTS",
		  .help = "for admins: those that it may go to",
		  .text = &to },
		TPU_JSON_OPTION(&json),
	};
	const struct tpu_cli_usage usage = {
		.operands = "JOB",
		.min_operands = 1,
		.max_operands = 1,
		.description =
			"Warns a running job, gives it time to save, and restarts it on other "
			"hosts\n"
			"for the rest of its time limit. If none are free, the job is left alone.",
		.examples = "tpuslice move 1234 --avoid tpu0007\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	struct tpu_job job = { 0 };
	enum tpu_status status;
	struct tpu_error err;
	uint32_t id = 0;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	status = tpu_job_resolve(arguments.operands[0], &id, &err);
	if (status == TPU_OK)
		status = tpu_job_load(id, &job, &err);
	if (status == TPU_OK && move(&job, avoid, to, &err) != TPU_OK)
		status = tpu_error_prefix(&err, "cannot move job %u", id);
	tpu_job_clear(&job);
	return status == TPU_OK ? report(id, json) : (int)tpu_cli_fail(&err);
}
