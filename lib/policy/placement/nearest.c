#include "lib/policy/placement/nearest.h"

struct tpu_shape tpu_nearest_shape(const struct tpu_generation *generation, uint64_t n_chips,
				   bool above, struct tpu_shape_test test)
{
	struct tpu_shape best = { 0 };
	struct tpu_shape cubic;

	for (struct tpu_shape shape = { 0 }; tpu_shape_next(generation, &shape);) {
		uint32_t chips = tpu_shape_chips(shape);

		if (above ? chips < n_chips : chips > n_chips)
			continue;
		if (best.n_axes &&
		    (above ? chips >= tpu_shape_chips(best) : chips <= tpu_shape_chips(best)))
			continue;
		if (test.passes(shape, test.argument))
			best = shape;
	}
	if (best.n_axes && tpu_shape_of_chips(generation, tpu_shape_chips(best), &cubic) &&
	    test.passes(cubic, test.argument))
		return cubic;
	return best;
}
