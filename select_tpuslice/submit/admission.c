#include "select_tpuslice/submit/admission.h"

#include <pthread.h>

#include "select_tpuslice/state/cluster.h"

/* Submissions run side by side and share the board's scratch space. Held for microseconds. */
static pthread_mutex_t scratch_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *partition_names(const struct tpu_job_scope *scope)
{
	const slurmctld_resv_t *reservation = NULL;

	if (scope->partitions && *scope->partitions)
		return scope->partitions;
	if (scope->reservation && *scope->reservation)
		reservation = find_resv_name(scope->reservation);
	if (reservation && reservation->part_ptr)
		return reservation->part_ptr->name;
	return default_part_loc ? default_part_loc->name : "";
}

/* NULL if there is no partition of any of the names. max_nodes, the highest limit, may be NULL. */
static bitstr_t *partition_nodes(const struct tpu_job_scope *scope, uint32_t *max_nodes)
{
	char *names = xstrdup(partition_names(scope));
	bitstr_t *nodes = NULL;
	char *rest = NULL;

	for (char *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
		const part_record_t *partition = find_part_record(name);

		if (partition && max_nodes)
			*max_nodes = MAX(*max_nodes, partition->max_nodes);
		if (partition && !nodes)
			nodes = bit_alloc(node_record_count);
		if (partition && partition->node_bitmap)
			bit_or(nodes, partition->node_bitmap);
	}
	xfree(names);
	return nodes;
}

enum tpu_partition_kind tpu_partitions_kind(const struct tpu_job_scope *scope)
{
	bitstr_t *nodes = partition_nodes(scope, NULL);
	enum tpu_partition_kind kind;

	if (!nodes)
		return TPU_PARTITIONS_UNKNOWN;
	if (!tpu_cluster() || !bit_overlap_any(nodes, tpu_cluster()->nodes->tpu_nodes))
		kind = TPU_PARTITIONS_WITHOUT_TPUS;
	else if (bit_super_set(nodes, tpu_cluster()->nodes->tpu_nodes))
		kind = TPU_PARTITIONS_OF_TPUS;
	else
		kind = TPU_PARTITIONS_MIXED;
	FREE_NULL_BITMAP(nodes);
	return kind;
}

struct partition_search {
	const char *name;
	int n_found;
};

static int count_tpu_partition(void *item, void *argument)
{
	const part_record_t *partition = item;
	struct partition_search *search = argument;

	if (!(partition->flags & PART_FLAG_HIDDEN) && partition->node_bitmap &&
	    bit_overlap_any(partition->node_bitmap, tpu_cluster()->nodes->tpu_nodes)) {
		search->name = partition->name;
		search->n_found++;
	}
	return 0;
}

const char *tpu_only_partition(void)
{
	struct partition_search search = { 0 };

	if (tpu_cluster())
		list_for_each(part_list, count_tpu_partition, &search);
	return search.n_found == 1 ? search.name : NULL;
}

/* NULL for none, and for a list that Slurm itself will refuse. */
static bitstr_t *listed_nodes(char *names)
{
	bitstr_t *nodes = NULL;

	if (names && *names && !tpu_slurm_parse_nodes(names, &nodes))
		FREE_NULL_BITMAP(nodes);
	return nodes;
}

static enum tpu_status admit_to_nodes(struct tpu_cluster *cluster,
				      const struct tpu_job_scope *scope, bitstr_t *nodes,
				      struct tpu_submission *submission,
				      struct tpu_job_record *record, struct tpu_error *err)
{
	bitstr_t *excluded = listed_nodes(scope->excluded_nodes);
	bitstr_t *required = listed_nodes(scope->required_nodes);
	enum tpu_status status;

	if (required && !bit_super_set(required, cluster->nodes->tpu_nodes)) {
		FREE_NULL_BITMAP(excluded);
		FREE_NULL_BITMAP(required);
		return tpu_fail(err, TPU_NEVER_FITS,
				"--nodelist names a host without TPUs; give it a component of its "
				"own in a heterogeneous job, or drop it");
	}
	pthread_mutex_lock(&scratch_lock);
	tpu_masks_of_nodes(cluster->nodes, nodes, cluster->masks);
	if (excluded)
		bit_and_not(nodes, excluded);
	tpu_masks_of_nodes(cluster->nodes, nodes, cluster->allowed);
	if (required)
		tpu_masks_of_nodes(cluster->nodes, required, cluster->required);
	submission->hosts = cluster->masks;
	submission->allowed = cluster->allowed;
	submission->required = required ? cluster->required : NULL;
	status = tpu_admit(cluster->board, submission, record, err);
	pthread_mutex_unlock(&scratch_lock);
	FREE_NULL_BITMAP(excluded);
	FREE_NULL_BITMAP(required);
	return status;
}

/* Slurm would refuse the job too, but without a word of why. */
static enum tpu_status check_reservation(const struct tpu_job_scope *scope,
					 struct tpu_submission submission, struct tpu_error *err)
{
	const slurmctld_resv_t *reservation =
		scope->reservation ? find_resv_name(scope->reservation) : NULL;
	struct tpu_job_record record;
	enum tpu_status status;
	bitstr_t *nodes;

	if (!reservation || !reservation->node_cnt || !reservation->node_bitmap ||
	    reservation->flags & (RESERVE_FLAG_FLEX | RESERVE_FLAG_ANY_NODES))
		return TPU_OK;
	nodes = bit_copy(reservation->node_bitmap);
	submission.spare_cubes = 0;
	status = admit_to_nodes(tpu_cluster(), scope, nodes, &submission, &record, err);
	FREE_NULL_BITMAP(nodes);
	if (status == TPU_OK)
		return TPU_OK;
	return tpu_fail(
		err, TPU_NEVER_FITS,
		"reservation %s has too few whole cubes or aligned hosts for this job; ask for "
		"less, or have an admin set its Nodes= to hosts that 'tpuslice map' shows together",
		reservation->name);
}

enum tpu_status tpu_admit_job(const struct tpu_job_scope *scope, const struct tpu_request *request,
			      struct tpu_counts counts, struct tpu_job_record *record,
			      struct tpu_error *err)
{
	struct tpu_submission submission = {
		.request = *request,
		.counts = counts,
		.partition = partition_names(scope),
	};
	struct tpu_cluster *cluster = tpu_cluster();
	enum tpu_status status;
	bitstr_t *nodes;

	if (!cluster)
		return tpu_fail(err, TPU_NOT_NOW,
				"TPU jobs cannot run until an admin mends this: %s",
				tpu_cluster_problem());
	/* From 24.11 cons_tres reads a listed host's task count for every host it is given. */
	if ((scope->distribution & SLURM_DIST_STATE_BASE) == SLURM_DIST_ARBITRARY)
		return tpu_fail(err, TPU_BAD_INPUT,
				"a slice's tasks follow its hosts; drop --distribution=arbitrary");
	nodes = partition_nodes(scope, &submission.max_nodes);
	if (!nodes)
		return tpu_fail(err, TPU_NOT_FOUND, "there is no partition '%s'; sinfo lists them",
				submission.partition);
	/* Where jobs can be preempted, this one may turn out to be a borrower. */
	if (!slurm_preemption_enabled())
		submission.spare_cubes = cluster->config->spare_cubes;
	status = admit_to_nodes(cluster, scope, nodes, &submission, record, err);
	FREE_NULL_BITMAP(nodes);
	return status == TPU_OK ? check_reservation(scope, submission, err) : status;
}

enum tpu_status tpu_admit_plain_job(const struct tpu_job_scope *scope, struct tpu_error *err)
{
	if (!tpu_cluster() || tpu_cluster()->config->allow_plain_jobs ||
	    tpu_partitions_kind(scope) != TPU_PARTITIONS_OF_TPUS)
		return TPU_OK;
	return tpu_fail(err, TPU_NEVER_FITS,
			"partition %s has only TPU hosts; ask for a slice with --tpu-topology or "
			"--nodes, or use another partition",
			partition_names(scope));
}

struct tpu_counts tpu_counts_of(const job_desc_msg_t *description)
{
	return (struct tpu_counts){
		.min_nodes = description->min_nodes >= NO_VAL ? 0 : description->min_nodes,
		.max_nodes = description->max_nodes >= NO_VAL ? 0 : description->max_nodes,
		.n_tasks = description->num_tasks >= NO_VAL ? 0 : description->num_tasks,
		.tasks_per_node =
			description->ntasks_per_node >= NO_VAL16 ? 0 : description->ntasks_per_node,
	};
}

int tpu_refuse(const struct tpu_error *err, char **message)
{
	if (message) {
		/* An earlier submit plugin may have left a line of its own. */
		xstrfmtcat(*message, "%stpuslice: %s", *message ? "\n" : "", err->text);
	} else {
		info("tpuslice: update refused: %s", err->text);
	}
	return err->code == TPU_NOT_FOUND ? ESLURM_INVALID_PARTITION_NAME
					  : ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE;
}
