#include "lib/policy/placement/largest.h"

static bool beats(const struct tpu_placement *larger, const struct tpu_placement *smaller)
{
	return larger->start < smaller->start ||
	       (larger->start == smaller->start && !larger->n_victims);
}

enum tpu_status tpu_place_largest(struct tpu_board *board, struct tpu_query *query,
				  const struct tpu_shape *shapes, uint32_t n_shapes,
				  struct tpu_placement *placement)
{
	/* A slice then holds every smaller one, so that most of backfill's questions take one try.
	 */
	bool nested = !board->inventory->n_fixed && !query->required;
	struct tpu_placement best = { 0 };
	struct tpu_query trial = *query;
	bool holds_best = false;

	for (uint32_t i = n_shapes; i--;) {
		trial.shape = shapes[i];
		holds_best = tpu_place(board, &trial, placement) == TPU_OK &&
			     (!best.n_slices || beats(placement, &best));
		if (holds_best) {
			best = *placement;
			query->shape = shapes[i];
			trial.not_after = best.start;
		} else if (nested) {
			break;
		}
	}
	if (!best.n_slices)
		return TPU_NOT_NOW;
	return holds_best ? TPU_OK : tpu_place(board, query, placement);
}
