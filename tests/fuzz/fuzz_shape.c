/* A shape that parses keeps its name, and whatever is suggested in its place is legal. */
#include "lib/model/shape/shape.h"
#include "tests/fuzz/fuzz.h"

static void try_shape(const char *text)
{
	const struct tpu_generation *generation;
	struct tpu_shape shape;
	struct tpu_shape again;
	struct tpu_error err;

	if (tpu_shape_parse(text, &shape, &err) != TPU_OK) {
		require_message(&err);
		return;
	}
	require(tpu_shape_parse(tpu_shape_name(shape).text, &again, NULL) == TPU_OK);
	require(tpu_shape_equal(shape, again));
	for (size_t i = 0; (generation = tpu_generation_at(i)); i++) {
		struct tpu_shape nearest = tpu_shape_nearest(generation, shape);

		require(tpu_shape_check(generation, nearest, NULL) == TPU_OK);
		if (tpu_shape_check(generation, shape, &err) == TPU_OK)
			require(tpu_shape_equal(nearest, shape));
		else
			require_message(&err);
	}
}

FUZZ_TEXT(try_shape)
