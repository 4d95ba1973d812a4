#include "lib/policy/placement/board.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/policy/placement/search.h"

/* Slurm starts a time limit anew when forming ends. This is the default FormTimeout. */
#define FORMING_S 420

struct tpu_board *tpu_board_create(const struct tpu_inventory *inventory)
{
	struct tpu_board *board = tpu_alloc(1, sizeof(*board));

	board->inventory = inventory;
	board->cubes = tpu_alloc(inventory->n_cubes + 1, sizeof(*board->cubes));
	board->closures = tpu_alloc(inventory->n_cubes, sizeof(*board->closures));
	board->search = tpu_search_create(board);
	tpu_board_reset(board);
	return board;
}

void tpu_board_destroy(struct tpu_board *board)
{
	if (!board)
		return;
	tpu_search_destroy(board->search);
	free(board->cubes);
	free(board->closures);
	free(board);
}

void tpu_board_reset(struct tpu_board *board)
{
	const struct tpu_inventory *inventory = board->inventory;

	memset(board->cubes, 0, inventory->n_cubes * sizeof(*board->cubes));
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		board->cubes[cube].working = inventory->cubes[cube].present;
		if (inventory->cubes[cube].end_time)
			tpu_board_set_end_time(board, cube, TPU_WHOLE_CUBE,
					       inventory->cubes[cube].end_time - FORMING_S);
	}
}

static void update_release_tree(struct tpu_cube_state *state)
{
	for (size_t node = TPU_CUBE_HOSTS - 1; node; node--)
		state->release[node] =
			later(state->release[2 * node], state->release[2 * node + 1]);
}

void tpu_board_occupy(struct tpu_board *board, uint32_t cube, uint16_t hosts, uint32_t allocation,
		      time_t release)
{
	struct tpu_cube_state *state = &board->cubes[cube];

	tpu_for_each_place(place, hosts) {
		time_t *leaf = &state->release[TPU_CUBE_HOSTS + place];

		state->allocation[place] =
			state->busy >> place & 1 ? TPU_NO_ALLOCATION : allocation;
		*leaf = later(*leaf, release);
	}
	state->busy |= hosts;
	update_release_tree(state);
}

void tpu_board_vacate(struct tpu_board *board, uint32_t cube, uint16_t hosts)
{
	struct tpu_cube_state *state = &board->cubes[cube];

	tpu_for_each_place(place, hosts)
		state->release[TPU_CUBE_HOSTS + place] = 0;
	state->busy &= ~hosts;
	state->borrowed &= ~hosts;
	update_release_tree(state);
}

void tpu_board_claim(struct tpu_board *board, uint32_t cube, uint16_t hosts,
		     struct tpu_claimant claim)
{
	struct tpu_cube_state *state = &board->cubes[cube];

	tpu_for_each_place(place, hosts & ~state->claimed)
		state->claim[place] = claim;
	state->claimed |= hosts;
}

void tpu_board_unclaim(struct tpu_board *board, uint32_t cube, uint16_t hosts)
{
	board->cubes[cube].claimed &= ~hosts;
}

void tpu_board_close(struct tpu_board *board, uint32_t cube, const struct tpu_closure *closure)
{
	board->closures[cube] = *closure;
	board->cubes[cube].closure = &board->closures[cube];
}

void tpu_board_set_end_time(struct tpu_board *board, uint32_t cube, uint16_t hosts, time_t end_time)
{
	struct tpu_cube_state *state = &board->cubes[cube];

	tpu_for_each_place(place, hosts) {
		if (!(state->ending >> place & 1) || end_time < state->end_time[place])
			state->end_time[place] = end_time;
	}
	state->ending |= hosts;
}

void tpu_board_add_node_record(struct tpu_board *board, uint32_t host,
			       const struct tpu_node_record *record, time_t now)
{
	struct tpu_cube_state *state = &board->cubes[host / TPU_CUBE_HOSTS];
	uint16_t mask = tpu_run_mask(host, 1);

	state->degraded |= record->degraded;
	if (record->foreign)
		state->foreign |= mask;
	if (record->end_time) {
		state->maintained |= mask & ~state->ending;
		tpu_board_set_end_time(board, host / TPU_CUBE_HOSTS, mask, record->end_time);
	}
	if (record->drain.time) {
		state->maintained |= mask & ~state->ending;
		tpu_board_set_end_time(board, host / TPU_CUBE_HOSTS, mask, record->drain.time);
	}
	state->strikes[host % TPU_CUBE_HOSTS] = tpu_node_strikes(record, now);
	if (state->strikes[host % TPU_CUBE_HOSTS])
		state->struck |= mask;
	for (uint32_t depth = 0; record->unfit_from && depth < TPU_TREE_DEPTH; depth++)
		state->unfit[depth] |= 1U << depth >= record->unfit_from ? mask : 0;
	if (record->deforming_until > now)
		state->deforming |= mask;
	if (record->paused_until > now) {
		state->paused |= mask;
		state->paused_until = later(state->paused_until, record->paused_until);
	}
	if (record->warm.until > now) {
		state->warm |= mask;
		state->warmth[host % TPU_CUBE_HOSTS] =
			(struct tpu_warmth){ tpu_hash(record->warm.name.text) | 1,
					     record->warm.shape };
	}
}

void tpu_board_set_weights(struct tpu_board *board, uint32_t cube,
			   const uint64_t weights[TPU_CUBE_HOSTS])
{
	uint64_t *tree = board->cubes[cube].weight;

	memcpy(&tree[TPU_CUBE_HOSTS], weights, TPU_CUBE_HOSTS * sizeof(*weights));
	for (size_t node = TPU_CUBE_HOSTS - 1; node; node--)
		tree[node] =
			tree[2 * node] > tree[2 * node + 1] ? tree[2 * node] : tree[2 * node + 1];
}

/* Borrowers do not count, since a recovering job may preempt them. */
static time_t available_for_recovery(const struct tpu_cube_state *state)
{
	time_t available = 0;

	tpu_for_each_place(place, state->busy & ~state->borrowed)
		available = later(available, state->release[TPU_CUBE_HOSTS + place]);
	return available;
}

/* Ties go to the last cube, which ordinary jobs reach last, so the choice seldom moves. */
static struct tpu_cube_state *next_spare(struct tpu_board *board, const struct tpu_pod *pod)
{
	struct tpu_cube_state *best = NULL;
	time_t soonest = 0;

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		struct tpu_cube_state *state = &board->cubes[cube];
		time_t available;

		if (state->spare || state->claimed || state->reserved || !tpu_cube_is_sound(state))
			continue;
		available = available_for_recovery(state);
		if (!best || available < soonest ||
		    (available == soonest && (state->borrowed || !best->borrowed))) {
			best = state;
			soonest = available;
		}
	}
	return best;
}

void tpu_board_choose_spares(struct tpu_board *board, uint32_t n_spares)
{
	const struct tpu_inventory *inventory = board->inventory;

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		board->cubes[cube].spare = false;
	for (uint32_t pod = 0; pod < inventory->n_pods; pod++) {
		if (!tpu_pod_is_optical(&inventory->pods[pod]))
			continue;
		for (uint32_t i = 0; i < n_spares; i++) {
			struct tpu_cube_state *spare = next_spare(board, &inventory->pods[pod]);

			if (!spare)
				break;
			spare->spare = true;
		}
	}
}
