/* The legal shapes of a generation, and searches among them. There are a few hundred at most. */
#include "lib/model/shape/shape.h"

static const struct tpu_shape sub_cube_shapes[] = {
	{ 3, { 2, 2, 1 } }, { 3, { 2, 2, 2 } }, { 3, { 2, 2, 4 } },
	{ 3, { 2, 4, 4 } }, { 3, { 4, 4, 4 } },
};

/* A 2D shape is square, or twice as long as it is wide. */
static bool next_flat(const struct tpu_generation *generation, struct tpu_shape *shape)
{
	do {
		if (!shape->n_axes)
			*shape = (struct tpu_shape){ 2, { 1, 1, 1 } };
		else
			shape->axis[shape->axis[0] == shape->axis[1]] *= 2;
		if (tpu_shape_chips(*shape) > generation->max_chips)
			return false;
	} while (!(generation->flat_sizes & tpu_shape_chips(*shape)));
	return true;
}

static bool next_solid(const struct tpu_generation *generation, struct tpu_shape *shape)
{
	for (size_t i = 0; i < TPU_COUNT(sub_cube_shapes); i++) {
		if (tpu_shape_chips(*shape) < tpu_shape_chips(sub_cube_shapes[i])) {
			*shape = sub_cube_shapes[i];
			return true;
		}
	}
	/* An odometer in which no axis is shorter than the one before. */
	for (int turning = 2; turning >= 0; turning--) {
		uint32_t length = shape->axis[turning] + TPU_CUBE_EDGE;

		for (int i = turning; i < 3; i++)
			shape->axis[i] = length;
		if (length <= TPU_MAX_AXIS && tpu_shape_chips(*shape) <= generation->max_chips)
			return true;
	}
	return false;
}

bool tpu_shape_next(const struct tpu_generation *generation, struct tpu_shape *shape)
{
	return generation->n_axes == 2 ? next_flat(generation, shape)
				       : next_solid(generation, shape);
}

static bool is_more_cube_like(struct tpu_shape a, struct tpu_shape b)
{
	uint32_t edges_a = a.axis[0] + a.axis[1] + a.axis[2];
	uint32_t edges_b = b.axis[0] + b.axis[1] + b.axis[2];

	return edges_a != edges_b ? edges_a < edges_b : a.axis[2] < b.axis[2];
}

bool tpu_shape_at_most(const struct tpu_generation *generation, uint32_t max_chips,
		       struct tpu_shape *shape)
{
	struct tpu_shape best = { 0 };

	for (struct tpu_shape each = { 0 }; tpu_shape_next(generation, &each);) {
		uint32_t n_chips = tpu_shape_chips(each);

		if (n_chips > max_chips || n_chips < tpu_shape_chips(best))
			continue;
		if (n_chips > tpu_shape_chips(best) || is_more_cube_like(each, best))
			best = each;
	}
	if (!best.n_axes)
		return false;
	*shape = best;
	return true;
}

bool tpu_shape_of_chips(const struct tpu_generation *generation, uint32_t n_chips,
			struct tpu_shape *shape)
{
	struct tpu_shape best;

	if (!tpu_shape_at_most(generation, n_chips, &best) || tpu_shape_chips(best) != n_chips)
		return false;
	*shape = best;
	return true;
}

/* 1 for equal sizes, more the further apart they are. */
static double ratio(double a, double b)
{
	a = a < 1 ? 1 : a;
	b = b < 1 ? 1 : b;
	return a > b ? a / b : b / a;
}

struct tpu_shape tpu_shape_near_chips(const struct tpu_generation *generation, uint64_t n_chips)
{
	struct tpu_shape best = { 0 };
	double least = 0;

	for (struct tpu_shape each = { 0 }; tpu_shape_next(generation, &each);) {
		double distance = ratio(tpu_shape_chips(each), (double)n_chips);

		if (!best.n_axes || distance < least) {
			best = each;
			least = distance;
		}
	}
	tpu_shape_of_chips(generation, tpu_shape_chips(best), &best);
	return best;
}

static struct tpu_shape sorted(struct tpu_shape shape)
{
	for (uint32_t end = shape.n_axes; end > 1; end--) {
		for (uint32_t i = 1; i < end; i++) {
			uint32_t before = shape.axis[i - 1];

			if (before > shape.axis[i]) {
				shape.axis[i - 1] = shape.axis[i];
				shape.axis[i] = before;
			}
		}
	}
	return shape;
}

struct tpu_shape tpu_shape_nearest(const struct tpu_generation *generation, struct tpu_shape wanted)
{
	struct tpu_shape best = { 0 };
	double least = 0;

	if (wanted.n_axes != generation->n_axes)
		return tpu_shape_near_chips(generation, tpu_shape_chips(wanted));
	wanted = sorted(wanted);
	for (struct tpu_shape each = { 0 }; tpu_shape_next(generation, &each);) {
		struct tpu_shape candidate = sorted(each);
		double distance = 1;

		for (uint32_t i = 0; i < wanted.n_axes; i++)
			distance *= ratio(candidate.axis[i], wanted.axis[i]);
		if (!best.n_axes || distance < least ||
		    (distance == least && is_more_cube_like(each, best))) {
			best = each;
			least = distance;
		}
	}
	return best;
}
