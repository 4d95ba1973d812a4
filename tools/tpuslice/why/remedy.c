#include "tools/tpuslice/why/remedy.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/model/inventory/hostlist.h"

/* More would be no advice that anyone follows. */
#define MAX_MENDED_CUBES 16

static int compare_splits(const void *left, const void *right)
{
	const struct tpu_split_cube *a = left;
	const struct tpu_split_cube *b = right;

	/* A move can be made now, and a repair cannot. */
	return TPU_ORDER(a->out != 0, b->out != 0)
		?: TPU_ORDER(__builtin_popcount(b->idle), __builtin_popcount(a->idle))
		?: TPU_ORDER(a->cube, b->cube);
}

size_t tpu_find_split_cubes(const struct tpu_snapshot *snapshot, struct tpu_split_cube **cubes)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	size_t count = 0;

	*cubes = tpu_alloc(inventory->n_cubes, sizeof(**cubes));
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		const struct tpu_cube_state *state = &snapshot->board->cubes[cube];
		struct tpu_split_cube split = { cube,
						state->working & ~(state->busy | state->foreign),
						state->busy,
						inventory->cubes[cube].present & ~state->working };

		if (split.idle && (split.busy || split.out) &&
		    !inventory->pods[inventory->cubes[cube].pod].n_fixed)
			(*cubes)[count++] = split;
	}
	qsort(*cubes, count, sizeof(**cubes), compare_splits);
	return count;
}

const struct tpu_job *tpu_job_first_at(const struct tpu_snapshot *snapshot, uint32_t cube,
				       uint32_t place)
{
	const struct tpu_host_view *hosts = &snapshot->hosts[(size_t)cube * TPU_CUBE_HOSTS];

	for (uint32_t before = 0; before < place; before++)
		if (hosts[before].job == hosts[place].job)
			return NULL;
	return hosts[place].use >= TPU_USE_FORMING ? hosts[place].job : NULL;
}

struct trial {
	struct tpu_queue *queue;
	uint16_t *mended; /* cubes that were emptied */
	uint16_t *filled; /* hosts that jobs were moved to */
	struct tpu_remedy remedy;
};

/* A host list of that cube, quoted where a shell would read it as a pattern. */
static void add_hosts(const struct tpu_inventory *inventory, uint32_t cube, uint16_t mask,
		      struct tpu_text *commands)
{
	const char *names[TPU_CUBE_HOSTS] = { NULL };
	size_t count = 0;
	char *hosts;

	tpu_for_each_place(place, mask)
		names[count++] = inventory->hosts[cube * TPU_CUBE_HOSTS + place].name;
	hosts = tpu_hostlist_compress(names, count);
	if (count > 1)
		tpu_text_shell_word(commands, "", hosts);
	else
		tpu_text_printf(commands, "%s", hosts);
	tpu_text_printf(commands, "\n");
	free(hosts);
}

static bool move_out(struct trial *trial, const struct tpu_job *job, uint32_t cube)
{
	const struct tpu_snapshot *snapshot = trial->queue->snapshot;
	struct tpu_board *board = snapshot->board;
	struct tpu_placement placement;
	struct tpu_job_query asked;
	bool moves;

	if (!job->has_record || !job->requeue || job->cron || job->configuring ||
	    job->has_reservation || job->het_leader || *job->required_hosts ||
	    job->record.grant.n_slices != 1)
		return false;
	asked = tpu_snapshot_query(snapshot, job);
	tpu_snapshot_avoid_reserved(snapshot, asked.masks);
	for (uint32_t other = 0; other < board->inventory->n_cubes; other++)
		asked.masks[other] &= trial->mended[other] ? 0 : board->cubes[other].working;
	asked.masks[cube] = 0;
	asked.query.shape = job->record.grant.shape;
	asked.query.min_slices = asked.query.max_slices = 1;
	asked.query.not_after = snapshot->now;
	moves = tpu_place(board, &asked.query, &placement) == TPU_OK;
	if (moves) {
		uint32_t target = placement.hosts[0] / TPU_CUBE_HOSTS;
		uint16_t hosts = tpu_run_mask(placement.hosts[0], placement.hosts_per_slice);

		trial->filled[target] |= hosts;
		tpu_board_occupy(board, target, hosts, TPU_NO_ALLOCATION,
				 snapshot->now + asked.query.duration_s);
		tpu_text_printf(&trial->remedy.commands, "tpuslice move %s --to ", job->label.text);
		add_hosts(board->inventory, target, hosts, &trial->remedy.commands);
	}
	free(asked.masks);
	return moves;
}

/* After false, the board and the commands are the caller's to put back. */
static bool mend(struct trial *trial, const struct tpu_split_cube *split)
{
	const struct tpu_snapshot *snapshot = trial->queue->snapshot;
	struct tpu_remedy *remedy = &trial->remedy;

	if (trial->filled[split->cube])
		return false;
	tpu_for_each_place(place, split->busy) {
		const struct tpu_host_view *host =
			&snapshot->hosts[split->cube * TPU_CUBE_HOSTS + place];
		const struct tpu_job *job = tpu_job_first_at(snapshot, split->cube, place);

		if ((!host->job && host->use != TPU_USE_RELEASING) ||
		    (job && !move_out(trial, job, split->cube)))
			return false;
	}
	if (split->out) {
		tpu_text_printf(&remedy->commands, "tpuslice resume ");
		add_hosts(&snapshot->config->inventory, split->cube, split->out, &remedy->commands);
	}
	remedy->moves |= split->busy != 0;
	remedy->needs_repair |= split->out != 0;
	trial->mended[split->cube] = TPU_WHOLE_CUBE;
	tpu_board_vacate(snapshot->board, split->cube, split->busy);
	snapshot->board->cubes[split->cube].working |= split->out;
	return true;
}

static uint32_t hosts_starting(struct tpu_queue *queue)
{
	tpu_board_choose_spares(queue->snapshot->board, queue->snapshot->config->spare_cubes);
	tpu_queue_rewind(queue);
	tpu_queue_plan(queue, queue->n_waiting);
	return queue->n_hosts_starting;
}

struct tpu_remedy tpu_find_remedy(struct tpu_queue *queue, const struct tpu_split_cube *cubes,
				  size_t n_cubes)
{
	struct tpu_board *board = queue->snapshot->board;
	size_t n_all = board->inventory->n_cubes;
	struct tpu_cube_state *saved = tpu_alloc(n_all, sizeof(*saved));
	uint16_t *masks = tpu_alloc(2 * n_all, sizeof(*masks));
	struct trial trial = { queue, masks, masks + n_all, { .n_hosts = 0 } };
	uint32_t anyway = hosts_starting(queue);
	struct tpu_remedy best = { 0 };

	for (size_t i = 0, n_mended = 0; i < n_cubes && n_mended < MAX_MENDED_CUBES; i++) {
		size_t length = trial.remedy.commands.length;
		uint32_t n_hosts;

		/* Nobody is to wait for a repair when moves alone start something. */
		if (cubes[i].out && best.n_hosts && !best.needs_repair)
			break;
		memcpy(saved, board->cubes, n_all * sizeof(*saved));
		if (!mend(&trial, &cubes[i])) {
			memcpy(board->cubes, saved, n_all * sizeof(*saved));
			trial.remedy.commands.length = length;
			continue;
		}
		n_mended++;
		n_hosts = hosts_starting(queue);
		if (n_hosts <= anyway + best.n_hosts || !trial.remedy.commands.length)
			continue;
		tpu_text_clear(&best.commands);
		best = (struct tpu_remedy){
			{ 0 }, n_hosts - anyway, trial.remedy.moves, trial.remedy.needs_repair
		};
		tpu_text_append(&best.commands, trial.remedy.commands.data,
				trial.remedy.commands.length);
	}
	tpu_text_clear(&trial.remedy.commands);
	free(masks);
	free(saved);
	return best;
}
