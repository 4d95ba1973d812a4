#include "tools/tpuslice/elastic/submit.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/controller.h"
#include "lib/client/partition.h"
#include "lib/fabric/program.h"
#include "tools/tpuslice/elastic/own_file.h"

/* sbatch itself keeps trying for two minutes when slurmctld's queue is full. */
#define SBATCH_TIMEOUT_MS 180000
#define MAX_ANSWER_BYTES 65536
/* How long the other workers of a replica may outlive the first that exits. */
#define LAST_WORKER_S 5

/* These describe the head's job, and would shape the slice's job and its step. */
static bool describes_head(const char *variable)
{
	static const char *const kept[] = { "SLURM_CONF", "SLURM_JWT=", "SLURM_TPUSLICE_SET=",
					    "SBATCH_ACCOUNT=" };

	for (size_t i = 0; i < TPU_COUNT(kept); i++) {
		if (tpu_starts_with(variable, kept[i]))
			return false;
	}
	return tpu_starts_with(variable, "SLURM_") || tpu_starts_with(variable, "SBATCH_") ||
	       tpu_starts_with(variable, "SRUN_");
}

static bool asks_for_tpus(const char *variable)
{
	return tpu_starts_with(variable, "SBATCH_TPU_");
}

static void begin_env(struct tpu_text *line, bool (*is_dropped)(const char *variable))
{
	tpu_text_printf(line, "env");
	for (char **variable = environ; *variable; variable++) {
		char name[256];

		if (!is_dropped(*variable))
			continue;
		tpu_copy(name, sizeof(name), *variable);
		name[strcspn(name, "=")] = '\0';
		tpu_text_shell_word(line, " -u ", name);
	}
}

void tpu_submit_begin_step(struct tpu_text *line, const char *variables, uint32_t job_id,
			   const char *hosts)
{
	tpu_text_printf(line, "exec ");
	begin_env(line, describes_head);
	tpu_text_printf(line,
			"%s srun --jobid=%u --overlap --ntasks-per-node=1 --gres=none --quiet "
			"--input=none --chdir=/ --export=NONE%s",
			variables, job_id, hosts && strpbrk(hosts, "[,") ? "" : " --nodes=1");
	tpu_text_shell_word(line, " --nodelist=", hosts);
}

static void begin_sbatch(struct tpu_text *line, bool (*is_dropped)(const char *variable))
{
	begin_env(line, is_dropped);
	tpu_text_printf(line, " sbatch --open-mode=append");
}

static void add_option(struct tpu_text *line, const char *prefix, const char *value)
{
	if (value && *value)
		tpu_text_shell_word(line, prefix, value);
}

static void add_script(struct tpu_text *line, struct tpu_text *script)
{
	tpu_text_shell_word(line, " --wrap=", tpu_text_peek(script));
	tpu_text_clear(script);
}

static void add_request(struct tpu_text *line, const struct tpu_request *request)
{
	struct tpu_text words = { 0 };

	tpu_request_format(request, &words);
	for (char *rest = words.data; rest;)
		tpu_text_shell_word(line, " --", strsep(&rest, " "));
	tpu_text_clear(&words);
}

/* All but the job's name, output and script. */
static void begin_slices(struct tpu_text *line, const struct tpu_slice_order *order,
			 uint32_t n_slices)
{
	struct tpu_request request = order->options->request;

	request.min_slices = request.max_slices = n_slices;
	begin_sbatch(line, describes_head);
	tpu_text_printf(line, " --parsable --requeue");
	add_request(line, &request);
	add_option(line, " --partition=", order->options->partition);
	if (order->head)
		add_option(line, " --account=", order->head->account);
	else
		add_option(line, " --time=", order->options->time);
	if (order->minutes)
		tpu_text_printf(line, " --time=%u", order->minutes);
	add_option(line, " --account=", order->options->account);
}

/* Slurm expands % in the whole path. From 25.11 it drops every backslash, so there the script
 * writes. */
static void add_output(struct tpu_text *line, struct tpu_text *script, const struct tpu_job *head,
		       uint32_t id)
{
	char *directory = getcwd(NULL, 0);
	const char *plain = directory ? directory : head->work_dir;
	char *escaped = tpu_replace(plain, "%", "%%");

	if (strchr(plain, '\\')) {
		tpu_text_printf(line, " --output=/dev/null");
		tpu_text_printf(script, "exec >>slurm-%u-slice%u.out 2>&1\n", head->id, id);
	} else {
		tpu_text_shell_word(line, " --output=", escaped);
		tpu_text_printf(line, "/slurm-%u-slice%u.out", head->id, id);
	}
	free(escaped);
	free(directory);
}

static void add_name(struct tpu_text *line, const struct tpu_slice_order *order)
{
	const char *name = order->options->job_name;

	tpu_text_shell_word(line, " --job-name=", name ? name : order->head->name);
}

/* The last line is "JOB" or "JOB;CLUSTER". Otherwise the first one says best what went wrong. */
static enum tpu_status read_answer(char *answer, uint32_t *job_id, struct tpu_error *err)
{
	char *first = tpu_trim(answer);
	char *last = strrchr(first, '\n');
	char number[sizeof("4294967295;")];
	uint64_t id;

	tpu_copy(number, sizeof(number), last ? last + 1 : first);
	number[strcspn(number, ";")] = '\0';
	if (tpu_parse_number(number, UINT32_MAX, &id)) {
		*job_id = (uint32_t)id;
		return TPU_OK;
	}
	first[strcspn(first, "\n")] = '\0';
	return tpu_fail(err, TPU_IO, "cannot submit a slice: %s", first);
}

/* Empties line and script. */
static enum tpu_status finish_slice(struct tpu_text *line, struct tpu_text *script,
				    const struct tpu_slice_order *order, const char *word,
				    uint32_t *job_id, struct tpu_error *err)
{
	struct tpu_program_call call = { .name = "sbatch",
					 .max_output_bytes = MAX_ANSWER_BYTES,
					 .quote_errors = true };
	enum tpu_status status;
	char *answer = NULL;
	char *command;

	if (order->options->slice_options)
		tpu_text_printf(line, " %s", order->options->slice_options);
	if (order->head)
		add_option(line, " --comment=", tpu_tether_say(order->tether, word).text);
	if (order->gate_id)
		tpu_text_printf(line, " --dependency=afterany:%u", order->gate_id);
	add_script(line, script);
	tpu_text_printf(line, " 2>&1 || true");
	command = tpu_text_take(line);
	call.argv = (const char *[]){ "/bin/sh", "-c", command, NULL };
	status = tpu_program_call(&call, tpu_now_ms() + SBATCH_TIMEOUT_MS, &answer, err);
	if (status == TPU_OK)
		status = read_answer(answer, job_id, err);
	free(answer);
	free(command);
	return status;
}

enum tpu_status tpu_submit_slice(const struct tpu_slice_order *order, uint32_t id, uint32_t *job_id,
				 struct tpu_error *err)
{
	struct tpu_text script = { 0 };
	struct tpu_text line = { 0 };

	begin_slices(&line, order, 1);
	add_name(&line, order);
	tpu_text_printf(&line, "-slice%u", id);
	add_output(&line, &script, order->head, id);
	tpu_text_printf(&script, "export TPUSLICE_SLICE_ID=%u%s\nexec srun --kill-on-bad-exit=1",
			id, order->exports ? order->exports : "");
	/* Part of a replica is no replica. */
	if (order->options->limits.restarts_always)
		tpu_text_printf(&script, " --wait=%d", LAST_WORKER_S);
	tpu_text_shell_word(&script, " /bin/sh -c ", order->worker);
	return finish_slice(&line, &script, order, TPU_TETHER_SLICE, job_id, err);
}

static enum tpu_status submit_held(struct tpu_text *line, const struct tpu_slice_order *order,
				   uint32_t *job_id, struct tpu_error *err)
{
	struct tpu_text script = { 0 };

	tpu_text_printf(line, " --hold --output=/dev/null");
	tpu_text_printf(&script, "true");
	return finish_slice(line, &script, order, TPU_TETHER_GATE, job_id, err);
}

enum tpu_status tpu_submit_gate(const struct tpu_slice_order *order, uint32_t n_slices,
				uint32_t *job_id, struct tpu_error *err)
{
	struct tpu_text line = { 0 };

	begin_slices(&line, order, n_slices);
	add_name(&line, order);
	tpu_text_printf(&line, "-gate");
	return submit_held(&line, order, job_id, err);
}

enum tpu_status tpu_submit_trial(const struct tpu_slice_order *order, uint32_t n_slices,
				 struct tpu_job *job, struct tpu_error *err)
{
	struct tpu_text line = { 0 };
	enum tpu_status status;
	uint32_t job_id;

	begin_slices(&line, order, n_slices);
	tpu_text_printf(&line, " --job-name=tpuslice-trial");
	status = submit_held(&line, order, &job_id, err);
	if (status == TPU_OK)
		status = tpu_job_cancel(job_id, err);
	if (status == TPU_OK)
		status = tpu_job_load(job_id, job, err);
	if (status != TPU_OK || job->has_record)
		return status;
	tpu_job_clear(job);
	return tpu_fail(err, TPU_IO, "slurmctld ignores TPU requests; run 'tpuslice check'");
}

static enum tpu_status add_head_partition(struct tpu_text *line, struct tpu_error *err)
{
	struct tpu_controller controller;
	struct tpu_config *config = NULL;
	enum tpu_status status = tpu_controller_load(&controller, err);
	char *name = NULL;

	if (status != TPU_OK)
		return status;
	status = tpu_controller_config(&controller, &config, err);
	if (status == TPU_OK)
		status = tpu_partition_without_tpus(&config->inventory, &name, err);
	add_option(line, " --partition=", name);
	free(name);
	tpu_config_destroy(config);
	tpu_controller_clear(&controller);
	return status;
}

static enum tpu_status write_head(struct tpu_text *line, const struct tpu_elastic_options *options,
				  struct tpu_error *err)
{
	struct tpu_text script = { 0 };
	char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self))
		return tpu_fail(err, TPU_IO, "cannot find this program: %s", strerror(errno));
	tpu_text_printf(line, "exec ");
	begin_sbatch(line, asks_for_tpus);
	tpu_text_printf(line, " --nodes=1%s", options->parsable ? " --parsable" : "");
	add_option(line, " --job-name=", options->job_name ? options->job_name : options->argv[0]);
	add_option(line, " --time=", options->time);
	add_option(line, " --account=", options->account);
	if (options->head_partition)
		add_option(line, " --partition=", options->head_partition);
	else if (add_head_partition(line, err))
		return err->code;
	if (options->head_options)
		tpu_text_printf(line, " %s", options->head_options);
	tpu_text_shell_word(&script, "exec ", self);
	for (int i = 0; i < options->argc; i++)
		tpu_text_shell_word(&script, " ", options->argv[i]);
	add_script(line, &script);
	return TPU_OK;
}

/* A head that keeps the file now may have ended by the time that this one starts. */
static bool is_unusable(const char *path, struct tpu_error *err)
{
	return tpu_own_file_claim(path, (struct tpu_tether){ 0 }, err) == TPU_CONFLICT;
}

enum tpu_exit tpu_submit_head(const struct tpu_elastic_options *options, const char *own_file)
{
	struct tpu_text line = { 0 };
	struct tpu_error err;
	struct tpu_job trial;

	/* A mistake is better heard of now than when the head has left the queue. */
	if (is_unusable(options->members_file, &err) || is_unusable(own_file, &err) ||
	    tpu_submit_trial(&(struct tpu_slice_order){ .options = options },
			     options->limits.min_slices, &trial, &err))
		return tpu_cli_fail(&err);
	tpu_job_clear(&trial);
	if (write_head(&line, options, &err) == TPU_OK) {
		execl("/bin/sh", "sh", "-c", line.data, (char *)NULL);
		tpu_error_set(&err, TPU_IO, "cannot run sbatch: %s", strerror(errno));
	}
	tpu_text_clear(&line);
	return tpu_cli_fail(&err);
}
