#include "select_tpuslice/submit/size.h"

#include "lib/base/error.h"
#include "select_tpuslice/submit/modify.h"
#include "select_tpuslice/submit/submit.h"

/* Slurm takes a request through all submit plugins in one thread. */
static _Thread_local struct {
	const job_desc_msg_t *description;
	uint32_t given[3];
	uint32_t shown[3];
} pending;

#define COUNTS_OF(description)                                                                     \
	{                                                                                          \
		&(description)->min_nodes, &(description)->max_nodes, &(description)->num_tasks    \
	}

/* The site's plugins may yet choose the partition. */
static void size_anywhere(job_desc_msg_t *submission)
{
	/* No list_for_each: admission looks the partition up, which takes the list's lock. */
	list_itr_t *partitions = list_iterator_create(part_list);
	part_record_t *partition;

	while ((partition = list_next(partitions)) &&
	       !tpu_submission_size(submission, partition->name))
		;
	list_iterator_destroy(partitions);
}

void tpu_size_show(job_desc_msg_t *description, const job_record_t *job)
{
	uint32_t *counts[] = COUNTS_OF(description);
	job_desc_msg_t sized = *description;
	uint32_t *sized_counts[] = COUNTS_OF(&sized);

	if (job)
		tpu_update_size(&sized, job);
	else if (!tpu_submission_size(&sized, sized.partition))
		size_anywhere(&sized);
	pending.description = description;
	for (size_t i = 0; i < TPU_COUNT(counts); i++) {
		pending.given[i] = *counts[i];
		pending.shown[i] = *counts[i] = *sized_counts[i];
	}
}

void tpu_size_take_back(job_desc_msg_t *description)
{
	uint32_t *counts[] = COUNTS_OF(description);

	for (size_t i = 0; pending.description == description && i < TPU_COUNT(counts); i++)
		if (*counts[i] == pending.shown[i])
			*counts[i] = pending.given[i];
	pending.description = NULL;
}
