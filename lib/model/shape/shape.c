#include "lib/model/shape/shape.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

#define MULTIPLICATION_SIGN "×"

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* Any length beyond the limit reads as one more than the limit. NULL if no number is there. */
static const char *read_axis(const char *text, uint32_t *length)
{
	text = skip_spaces(text);
	if (!isdigit((unsigned char)*text))
		return NULL;
	for (*length = 0; isdigit((unsigned char)*text); text++) {
		*length = *length * 10 + (uint32_t)(*text - '0');
		if (*length > TPU_MAX_AXIS)
			*length = TPU_MAX_AXIS + 1;
	}
	return skip_spaces(text);
}

static const char *read_times(const char *text)
{
	if (*text == 'x' || *text == 'X')
		return text + 1;
	if (tpu_starts_with(text, MULTIPLICATION_SIGN))
		return text + strlen(MULTIPLICATION_SIGN);
	return NULL;
}

static bool read_axes(const char *text, struct tpu_shape *shape)
{
	*shape = (struct tpu_shape){ .axis = { 1, 1, 1 } };
	while (text && shape->n_axes < TPU_COUNT(shape->axis)) {
		text = read_axis(text, &shape->axis[shape->n_axes++]);
		if (!text)
			return false;
		if (!*text)
			return shape->n_axes >= 2;
		text = read_times(text);
	}
	return false;
}

static const struct tpu_generation *newest_with_axes(uint32_t n_axes)
{
	const struct tpu_generation *generation;

	for (size_t i = 0; (generation = tpu_generation_at(i)); i++) {
		if (generation->n_axes == n_axes)
			return generation;
	}
	return tpu_generation_at(0);
}

enum tpu_status tpu_shape_parse(const char *text, struct tpu_shape *shape, struct tpu_error *err)
{
	struct tpu_shape read;

	if (!read_axes(text, &read))
		return tpu_fail(err, TPU_BAD_INPUT,
				"\"%.60s\" is not a shape: write the chips along each axis, "
				"as in 2x2x4 or 4x4",
				text);
	for (uint32_t i = 0; i < read.n_axes; i++) {
		if (read.axis[i] >= 1 && read.axis[i] <= TPU_MAX_AXIS)
			continue;
		read = tpu_shape_nearest(newest_with_axes(read.n_axes), read);
		return tpu_fail(err, TPU_BAD_INPUT,
				"%.60s is not a legal shape: an axis has 1 to %d chips; "
				"did you mean %s?",
				text, TPU_MAX_AXIS, tpu_shape_name(read).text);
	}
	*shape = read;
	return TPU_OK;
}

static bool has_shape(const struct tpu_generation *generation, struct tpu_shape shape)
{
	for (struct tpu_shape each = { 0 }; tpu_shape_next(generation, &each);) {
		if (tpu_shape_equal(each, shape))
			return true;
	}
	return false;
}

static bool is_permutation(struct tpu_shape a, struct tpu_shape b)
{
	/* Three numbers are fixed, but for their order, by these three symmetric sums. */
	const uint32_t *p = a.axis;
	const uint32_t *q = b.axis;

	return p[0] + p[1] + p[2] == q[0] + q[1] + q[2] &&
	       p[0] * p[1] + p[1] * p[2] + p[2] * p[0] == q[0] * q[1] + q[1] * q[2] + q[2] * q[0] &&
	       tpu_shape_chips(a) == tpu_shape_chips(b);
}

static void explain(const struct tpu_generation *generation, struct tpu_shape shape,
		    struct tpu_shape nearest, struct tpu_text *cause)
{
	if (shape.n_axes != generation->n_axes) {
		tpu_text_printf(cause, "it takes %s axes",
				generation->n_axes == 3 ? "three" : "two");
	} else if (is_permutation(shape, nearest)) {
		tpu_text_printf(cause, "its axes are out of order");
	} else if (tpu_shape_chips(shape) > generation->max_chips) {
		tpu_text_printf(cause, "it has %u chips, and a slice has at most %u",
				tpu_shape_chips(shape), generation->max_chips);
	} else if (shape.n_axes == 3) {
		tpu_text_printf(cause, "every axis must be a multiple of 4, "
				       "except in 2x2x1, 2x2x2, 2x2x4 and 2x4x4");
	} else {
		const char *before = "the shapes are ";

		for (struct tpu_shape each = { 0 }; tpu_shape_next(generation, &each);
		     before = ", ")
			tpu_text_printf(cause, "%s%s", before, tpu_shape_name(each).text);
	}
}

enum tpu_status tpu_shape_check(const struct tpu_generation *generation, struct tpu_shape shape,
				struct tpu_error *err)
{
	const struct tpu_generation *judge =
		generation ? generation : newest_with_axes(shape.n_axes);
	const struct tpu_generation *each;
	struct tpu_text cause = { 0 };
	struct tpu_shape nearest;

	for (size_t i = 0; (each = tpu_generation_at(i)); i++) {
		if ((!generation || each == generation) && has_shape(each, shape))
			return TPU_OK;
	}
	nearest = tpu_shape_nearest(judge, shape);
	explain(judge, shape, nearest, &cause);
	tpu_error_set(err, TPU_BAD_INPUT, "%s is not a legal %s%sshape: %s; did you mean %s?",
		      tpu_shape_name(shape).text, generation ? generation->name : "",
		      generation ? " " : "", tpu_text_peek(&cause), tpu_shape_name(nearest).text);
	tpu_text_clear(&cause);
	return TPU_BAD_INPUT;
}

bool tpu_shape_equal(struct tpu_shape a, struct tpu_shape b)
{
	return a.n_axes == b.n_axes && memcmp(a.axis, b.axis, a.n_axes * sizeof(a.axis[0])) == 0;
}

uint32_t tpu_shape_chips(struct tpu_shape shape)
{
	if (!shape.n_axes)
		return 0;
	return shape.axis[0] * shape.axis[1] * (shape.n_axes == 3 ? shape.axis[2] : 1);
}

uint32_t tpu_shape_hosts(struct tpu_shape shape, uint32_t chips_per_host)
{
	uint32_t n_chips = tpu_shape_chips(shape);

	return n_chips > chips_per_host ? n_chips / chips_per_host : 1;
}

struct tpu_name tpu_shape_name(struct tpu_shape shape)
{
	struct tpu_name name = { "none" };

	if (shape.n_axes == 3)
		snprintf(name.text, sizeof(name.text), "%ux%ux%u", shape.axis[0], shape.axis[1],
			 shape.axis[2]);
	else if (shape.n_axes == 2)
		snprintf(name.text, sizeof(name.text), "%ux%u", shape.axis[0], shape.axis[1]);
	return name;
}

struct tpu_name tpu_accelerator_type(const struct tpu_generation *generation,
				     struct tpu_shape shape)
{
	struct tpu_name name;

	snprintf(name.text, sizeof(name.text), "%s-%u", generation->type_prefix,
		 tpu_shape_chips(shape) * generation->type_units_per_chip);
	return name;
}
