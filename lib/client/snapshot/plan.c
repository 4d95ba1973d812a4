#include "lib/client/snapshot/plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/policy/placement/grant.h"

#define NO_LIMIT_S (365 * 86400)
#define INVOLVED_CONSTRAINT "[]()*"

static bool is_listed(const char *names, const char *name, size_t name_length)
{
	while (*names) {
		size_t length = strcspn(names, ",");

		if (length == name_length && strncmp(names, name, length) == 0)
			return true;
		names += length + (names[length] == ',');
	}
	return false;
}

static bool is_in(const struct tpu_job *job, const struct tpu_slurm_partition *partition)
{
	return is_listed(job->partition, partition->name, strlen(partition->name));
}

/* As Slurm reads it: from left to right, with no precedence. */
static bool meets_constraint(const char *features, const char *constraint)
{
	bool met = true;

	for (char operation = '&'; *constraint;) {
		size_t length = strcspn(constraint, "&,|");
		bool has = is_listed(features, constraint, length);

		met = operation == '|' ? met || has : met && has;
		operation = constraint[length];
		constraint += length + (operation != '\0');
	}
	return met;
}

struct tpu_standing tpu_snapshot_standing(const struct tpu_snapshot *snapshot,
					  const struct tpu_job *job)
{
	struct tpu_standing standing = {
		/* Slurm schedules the jobs of a reservation before all others. */
		.tier = job->has_reservation ? UINT32_MAX : 0,
		.priority = job->priority,
		.since = job->eligible_time,
		.recovering = tpu_recovery_is_restarting(&job->record.recovery),
	};

	for (size_t i = 0; i < snapshot->partitions.count; i++)
		if (is_in(job, &snapshot->partitions.items[i]))
			standing.tier = MAX(standing.tier, snapshot->partitions.items[i].tier);
	return standing;
}

/* The caller frees the masks, which are empty for a claim that is not live. */
static uint16_t *claimed_hosts(const struct tpu_snapshot *snapshot, const struct tpu_claim *claim)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	uint16_t *masks = tpu_alloc(inventory->n_cubes, sizeof(*masks));

	if (tpu_claim_is_live(claim, snapshot->now))
		tpu_hosts_add_list(inventory, claim->hosts, masks, NULL);
	return masks;
}

static void add_claims(struct tpu_snapshot *snapshot, const struct tpu_job *job)
{
	const struct tpu_job_record *record = &job->record;
	uint16_t *kept = claimed_hosts(snapshot, &record->claim);
	uint16_t *cleared = claimed_hosts(snapshot, &record->clearing);
	struct tpu_closure closure = { job->id, tpu_snapshot_standing(snapshot, job),
				       record->clearing.from, record->clearing.until,
				       (time_t)TPU_LONGEST_DELAY *
					       snapshot->config->starvation_after_s };

	for (uint32_t cube = 0; cube < snapshot->config->inventory.n_cubes; cube++) {
		tpu_board_claim(snapshot->board, cube, kept[cube],
				(struct tpu_claimant){ job->id, record->claim.until });
		if (cleared[cube] && job->priority)
			tpu_board_close(snapshot->board, cube, &closure);
	}
	free(kept);
	free(cleared);
}

static void add_all_claims(struct tpu_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];

		if ((job->record.claim.hosts || job->record.clearing.hosts) &&
		    (job->state == TPU_JOB_PENDING || tpu_job_holds_hosts(job)))
			add_claims(snapshot, job);
	}
	tpu_board_choose_spares(snapshot->board, snapshot->config->spare_cubes);
}

enum tpu_status tpu_snapshot_plan(struct tpu_snapshot *snapshot, bool frees_reserved,
				  struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	enum tpu_status status = tpu_slurm_partitions_load(inventory, &snapshot->partitions, err);

	for (uint32_t id = 0; frees_reserved && id < inventory->n_cubes * TPU_CUBE_HOSTS; id++)
		if (snapshot->hosts[id].use == TPU_USE_RESERVED)
			tpu_board_vacate(snapshot->board, id / TPU_CUBE_HOSTS, tpu_run_mask(id, 1));
	add_all_claims(snapshot);
	return status;
}

void tpu_snapshot_show_claims(struct tpu_snapshot *snapshot)
{
	add_all_claims(snapshot);
	for (uint32_t id = 0; id < snapshot->config->inventory.n_cubes * TPU_CUBE_HOSTS; id++) {
		struct tpu_cube_state *state = &snapshot->board->cubes[id / TPU_CUBE_HOSTS];
		struct tpu_host_view *host = &snapshot->hosts[id];
		uint32_t place = id % TPU_CUBE_HOSTS;

		if (state->closure)
			tpu_board_claim(snapshot->board, id / TPU_CUBE_HOSTS, tpu_run_mask(id, 1),
					(struct tpu_claimant){ state->closure->job_id,
							       state->closure->until });
		if (host->use > TPU_USE_SPARE)
			continue;
		host->use = state->spare ? TPU_USE_SPARE : TPU_USE_FREE;
		if (state->claimed >> place & 1) {
			host->use = TPU_USE_KEPT;
			host->job = tpu_jobs_find(&snapshot->jobs, state->claim[place].job_id);
		}
		host->warm &= host->use == TPU_USE_FREE;
	}
}

static void allow_suitable(const struct tpu_snapshot *snapshot, const struct tpu_job *job,
			   struct tpu_job_query *asked)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	uint16_t *excluded = tpu_alloc(inventory->n_cubes, sizeof(*excluded));

	if (*job->excluded_hosts)
		tpu_hosts_add_list(inventory, job->excluded_hosts, excluded, NULL);
	asked->is_complete = !strpbrk(job->features, INVOLVED_CONSTRAINT);
	for (uint32_t id = 0;
	     *job->features && asked->is_complete && id < inventory->n_cubes * TPU_CUBE_HOSTS; id++)
		if (snapshot->hosts[id].node &&
		    !meets_constraint(snapshot->hosts[id].node->features, job->features))
			tpu_hosts_add(excluded, id);
	for (size_t i = 0; i < snapshot->partitions.count; i++) {
		const struct tpu_slurm_partition *partition = &snapshot->partitions.items[i];

		if (!is_in(job, partition))
			continue;
		for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
			asked->masks[cube] |= partition->hosts[cube] & ~excluded[cube];
		if (!asked->query.duration_s)
			asked->query.duration_s = (time_t)partition->default_minutes * 60;
	}
	free(excluded);
}

struct tpu_job_query tpu_snapshot_query(const struct tpu_snapshot *snapshot,
					const struct tpu_job *job)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_job_query asked = {
		.query = tpu_query_of_record(&job->record, snapshot->config->default_health),
		.masks = tpu_alloc(2 * inventory->n_cubes, sizeof(*asked.masks)),
	};
	uint16_t *required = asked.masks + inventory->n_cubes;

	asked.query.job_id = job->id;
	asked.query.standing = tpu_snapshot_standing(snapshot, job);
	asked.query.now = snapshot->now;
	asked.query.duration_s = (time_t)job->time_limit_minutes * 60;
	asked.query.allowed = asked.masks;
	allow_suitable(snapshot, job, &asked);
	if (!asked.query.duration_s)
		asked.query.duration_s = NO_LIMIT_S;
	if (*job->required_hosts) {
		tpu_hosts_add_list(inventory, job->required_hosts, required, NULL);
		asked.query.required = required;
	}
	return asked;
}

void tpu_snapshot_avoid_reserved(const struct tpu_snapshot *snapshot, uint16_t *masks)
{
	for (uint32_t id = 0; id < snapshot->config->inventory.n_cubes * TPU_CUBE_HOSTS; id++)
		if (snapshot->hosts[id].node && snapshot->hosts[id].node->reserved)
			masks[id / TPU_CUBE_HOSTS] &= ~tpu_run_mask(id, 1);
}

static uint32_t job_id_of(uint32_t allocation, const void *jobs)
{
	const struct tpu_job *job = &((const struct tpu_jobs *)jobs)->items[allocation];

	return tpu_job_holds_hosts(job) ? job->id : 0;
}

static struct tpu_name name_of(uint32_t job_id, const void *jobs)
{
	const struct tpu_job *job = tpu_jobs_find(jobs, job_id);

	return job ? job->label : (struct tpu_name){ "" };
}

struct tpu_job_ids tpu_snapshot_job_ids(const struct tpu_snapshot *snapshot)
{
	return (struct tpu_job_ids){ job_id_of, &snapshot->jobs, name_of };
}
