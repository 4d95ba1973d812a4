#include "tools/tpuslice/elastic/fences.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/node/fence/fence.h"

#define STEP_CHECK_MS 10
#define STOP_GRACE_S 1

/* hosts is the whole of a slice's job, or the head's node. Empties variables. */
static enum tpu_status start_step(struct tpu_child *step, uint32_t job_id, const char *hosts,
				  struct tpu_text *variables, struct tpu_error *err)
{
	struct tpu_text line = { 0 };
	enum tpu_status status;

	tpu_submit_begin_step(&line, tpu_text_peek(variables), job_id, hosts);
	tpu_text_printf(&line,
			" --job-name=tpuslice-fence /bin/sh -c '[ \"$" TPU_FENCED_VARIABLE "\" ]'");
	step->name = "srun";
	status =
		tpu_child_start(step, (char *[]){ "/bin/sh", "-c", line.data, NULL }, SIGTERM, err);
	tpu_text_clear(&line);
	tpu_text_clear(variables);
	return status;
}

/* The first port tells two heads of one job apart, and lets a later one take over. */
static void add_tag(struct tpu_text *variables, const char *ports)
{
	tpu_text_printf(variables, " " TPU_FENCE_TAG_VARIABLE "=%lu", strtoul(ports, NULL, 10));
}

static enum tpu_status fence_head(struct tpu_fences *fences, const struct tpu_slice_order *order,
				  struct tpu_error *err)
{
	const struct tpu_elastic_options *options = order->options;
	struct tpu_text variables = { 0 };

	add_tag(&variables, options->head_ports);
	tpu_text_shell_word(&variables, " " TPU_FENCE_PORTS_VARIABLE "=", options->head_ports);
	tpu_text_printf(&variables, " " TPU_FENCE_PEERS_VARIABLE "=, " TPU_FENCE_VARIABLE "=%s",
			options->other_ports);
	if (start_step(&fences->head.step, order->head->id, getenv("SLURMD_NODENAME"), &variables,
		       err))
		return err->code;
	while (tpu_child_runs(&fences->head.step))
		tpu_sleep_ms(STEP_CHECK_MS);
	if (!fences->head.step.exit_status)
		return TPU_OK;
	return tpu_fail(err, TPU_IO,
			"cannot fence the head's ports; they must be free, and its node needs "
			"nftables and spank_tpu, unless the site sets TrustedNetwork=yes");
}

enum tpu_status tpu_fences_open(struct tpu_fences *fences, struct tpu_slice_order *order,
				struct tpu_error *err)
{
	const struct tpu_elastic_options *options = order->options;
	struct tpu_text words = { 0 };
	enum tpu_status status;
	bool trusted;

	tpu_network_is_trusted(&trusted, NULL);
	if (trusted || (!options->head_ports && !options->slice_ports))
		return TPU_OK;
	status = tpu_fence_add_hosts(&words, getenv("SLURMD_NODENAME"), err);
	fences->hosts = tpu_strdup("");
	if (options->slice_ports)
		order->exports = fences->slice_exports = tpu_format(
			" " TPU_FENCE_PORTS_VARIABLE "=%s " TPU_FENCE_VARIABLE "=%s%s",
			options->slice_ports, options->other_ports, tpu_text_peek(&words));
	tpu_text_clear(&words);
	return status || !options->head_ports ? status : fence_head(fences, order, err);
}

static enum tpu_status find_peers(struct tpu_fences *fences, const struct tpu_roster *roster,
				  struct tpu_error *err)
{
	struct tpu_text hosts = { 0 };
	struct tpu_text peers = { 0 };
	enum tpu_status status = TPU_OK;

	tpu_text_printf(&hosts, "%s", getenv("SLURMD_NODENAME"));
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		if (roster->members[id].holds_hosts)
			tpu_text_printf(&hosts, ",%s", roster->members[id].hosts);
	}
	tpu_text_printf(&peers, ",");
	if (strcmp(hosts.data, fences->hosts) != 0 &&
	    !(status = tpu_fence_add_hosts(&peers, hosts.data, err))) {
		free(fences->hosts);
		free(fences->peers);
		fences->hosts = tpu_text_take(&hosts);
		fences->peers = tpu_text_take(&peers);
	}
	tpu_text_clear(&hosts);
	tpu_text_clear(&peers);
	return status;
}

/* One step at a time in each job, so that an older list never lands last. */
static enum tpu_status update(struct tpu_fence_update *fence, const char *peers,
			      const struct tpu_member *job, const char *tag_ports,
			      struct tpu_error *err)
{
	uint64_t wanted = tpu_hash(peers) + job->n_joins;
	struct tpu_text variables = { 0 };

	if (tpu_child_runs(&fence->step) || (fence->sent == wanted && !fence->step.exit_status))
		return TPU_OK;
	add_tag(&variables, tag_ports);
	tpu_text_shell_word(&variables, " " TPU_FENCE_PEERS_VARIABLE "=", peers);
	if (start_step(&fence->step, job->job_id, job->hosts, &variables, err))
		return err->code;
	fence->sent = wanted;
	return TPU_OK;
}

enum tpu_status tpu_fences_update(struct tpu_fences *fences, const struct tpu_slice_order *order,
				  const struct tpu_roster *roster, struct tpu_error *err)
{
	const struct tpu_elastic_options *options = order->options;
	struct tpu_member head = { .job_id = order->head->id, .hosts = getenv("SLURMD_NODENAME") };

	if (!fences->hosts)
		return TPU_OK;
	if (find_peers(fences, roster, err) ||
	    (options->head_ports &&
	     update(&fences->head, fences->peers, &head, options->head_ports, err)))
		return err->code;
	for (uint32_t id = 0; options->slice_ports && id < roster->limits.max_slices; id++) {
		const struct tpu_member *member = &roster->members[id];

		if (member->holds_hosts && member->state == TPU_MEMBER_RUNNING &&
		    update(&fences->slices[id], fences->peers, member, "0", err))
			return err->code;
	}
	return TPU_OK;
}

void tpu_fences_close(struct tpu_fences *fences)
{
	tpu_child_stop(&fences->head.step, STOP_GRACE_S);
	for (size_t id = 0; id < TPU_MAX_SLICES; id++)
		tpu_child_stop(&fences->slices[id].step, STOP_GRACE_S);
	free(fences->hosts);
	free(fences->peers);
	free(fences->slice_exports);
}
