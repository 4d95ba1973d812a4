/* Squares -N, --ntasks and --ntasks-per-node with the hosts that a shape has. */
#include <stdio.h>

#include "lib/policy/admission/admit.h"

static uint64_t divide_up(uint64_t dividend, uint64_t divisor)
{
	return (dividend + divisor - 1) / divisor;
}

struct phrase {
	char text[128];
};

static struct phrase range(uint32_t min, uint32_t max)
{
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), max > min ? "%u-%u" : "%u", min, max);
	return phrase;
}

/* "2x2x4 has 4 hosts" or "2 slices of 2x2x4 have 8 hosts". */
static struct phrase describe_hosts(struct tpu_target target, uint32_t slice_hosts)
{
	struct phrase phrase;

	if (target.max_slices == 1)
		snprintf(phrase.text, sizeof(phrase.text), "%s has %u host%s",
			 tpu_shape_name(target.shape).text, slice_hosts, tpu_plural(slice_hosts));
	else
		snprintf(phrase.text, sizeof(phrase.text), "%.24s slices of %s have %.24s hosts",
			 range(target.min_slices, target.max_slices).text,
			 tpu_shape_name(target.shape).text,
			 range(target.min_slices * slice_hosts, target.max_slices * slice_hosts)
				 .text);
	return phrase;
}

static bool narrow(struct tpu_target *target, uint64_t min_slices, uint64_t max_slices)
{
	if (min_slices > target->max_slices || max_slices < target->min_slices ||
	    min_slices > max_slices)
		return false;
	if (min_slices > target->min_slices)
		target->min_slices = min_slices;
	if (max_slices < target->max_slices)
		target->max_slices = max_slices;
	return true;
}

enum tpu_status tpu_reconcile_counts(struct tpu_job_record *record, struct tpu_counts counts,
				     struct tpu_error *err)
{
	struct tpu_target *target = &record->target;
	uint32_t hosts = tpu_shape_hosts(target->shape, record->chips_per_host);
	uint64_t slice_tasks = (uint64_t)counts.tasks_per_node * hosts;

	if (!narrow(target, divide_up(counts.min_nodes, hosts),
		    counts.max_nodes ? counts.max_nodes / hosts : UINT32_MAX))
		return tpu_fail(err, TPU_BAD_INPUT,
				"%s, but --nodes=%s was given; drop --nodes or write --nodes=%u",
				describe_hosts(*target, hosts).text,
				range(counts.min_nodes, counts.max_nodes).text,
				target->min_slices * hosts);
	/* Fewer tasks than hosts would hang the runtime, and can crash slurmctld 22.05. */
	if (counts.n_tasks && !narrow(target, 0, counts.n_tasks / hosts))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"%s and each needs a task, but the job has %u task%s; drop --ntasks "
			"or write --nodes=%u --ntasks=%u",
			describe_hosts(*target, hosts).text, counts.n_tasks,
			tpu_plural(counts.n_tasks), target->min_slices * hosts,
			target->min_slices * hosts *
				(counts.tasks_per_node ? counts.tasks_per_node : 1));
	if (counts.n_tasks && slice_tasks &&
	    !narrow(target, divide_up(counts.n_tasks, slice_tasks), UINT32_MAX))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"%s, too few for --ntasks=%u at --ntasks-per-node=%u; drop --ntasks",
			describe_hosts(*target, hosts).text, counts.n_tasks, counts.tasks_per_node);
	return TPU_OK;
}
