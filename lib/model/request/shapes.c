#include "lib/model/request/shapes.h"

#include <string.h>

bool tpu_shapes_contain(const struct tpu_shapes *shapes, struct tpu_shape shape)
{
	for (uint32_t i = 0; i < shapes->count; i++)
		if (tpu_shape_equal(shapes->at[i], shape))
			return true;
	return false;
}

/* Of equal sizes, the one that was named first stays first. */
static void insert(struct tpu_shapes *shapes, struct tpu_shape shape)
{
	uint32_t at = shapes->count;

	if (tpu_shapes_contain(shapes, shape))
		return;
	for (; at && tpu_shape_chips(shapes->at[at - 1]) < tpu_shape_chips(shape); at--)
		shapes->at[at] = shapes->at[at - 1];
	shapes->at[at] = shape;
	shapes->count++;
}

struct tpu_shapes tpu_request_shapes(const struct tpu_request *request)
{
	struct tpu_shapes shapes = { 1, { request->topology } };
	struct tpu_shape shape;

	for (uint32_t i = 0; i < request->smaller.count; i++)
		shapes.at[shapes.count++] = request->smaller.shapes[i];
	for (uint32_t chips = 2 * tpu_shape_chips(tpu_request_least(request));
	     request->smaller.is_range && chips < tpu_shape_chips(request->topology) &&
	     shapes.count < TPU_MAX_SHAPES;
	     chips *= 2)
		if (tpu_shape_of_chips(request->generation, chips, &shape))
			insert(&shapes, shape);
	return shapes;
}

void tpu_request_set_shapes(struct tpu_request *request, const struct tpu_shapes *shapes)
{
	request->topology = shapes->at[0];
	request->smaller = (struct tpu_smaller_shapes){ .count = shapes->count - 1 };
	memcpy(request->smaller.shapes, shapes->at + 1,
	       request->smaller.count * sizeof(*shapes->at));
}

void tpu_request_set_range(struct tpu_request *request, struct tpu_shape least,
			   struct tpu_shape most)
{
	struct tpu_shapes ends = { tpu_shape_equal(least, most) ? 1 : 2, { most, least } };

	tpu_request_set_shapes(request, &ends);
	request->smaller.is_range = request->smaller.count;
}

static enum tpu_status read_range(struct tpu_request *request, char *value, struct tpu_error *err)
{
	const char *low = strsep(&value, "-");
	struct tpu_shape least, most;

	if (tpu_generation_find(low))
		return tpu_fail(err, TPU_BAD_INPUT,
				"%s-%.60s is a type, not a shape; give it to --tpu-type", low,
				value);
	if (strchr(low, ',') || strchr(value, ','))
		return tpu_fail(err, TPU_BAD_INPUT,
				"write one range, or a list of shapes, not both");
	if (tpu_shape_parse(low, &least, err) || tpu_shape_parse(value, &most, err))
		return TPU_BAD_INPUT;
	if (tpu_shape_chips(least) > tpu_shape_chips(most))
		return tpu_fail(err, TPU_BAD_INPUT, "the range runs backwards; did you mean %s-%s?",
				tpu_shape_name(most).text, tpu_shape_name(least).text);
	tpu_request_set_range(request, least, most);
	return TPU_OK;
}

enum tpu_status tpu_read_topology(struct tpu_request *request, char *value, struct tpu_error *err)
{
	struct tpu_shapes shapes = { 0 };
	struct tpu_shape shape;

	if (strchr(value, '-'))
		return read_range(request, value, err);
	while (value) {
		if (tpu_shape_parse(strsep(&value, ","), &shape, err))
			return TPU_BAD_INPUT;
		insert(&shapes, shape);
		if (shapes.count > TPU_MAX_SHAPES)
			return tpu_fail(err, TPU_BAD_INPUT, "list at most %d shapes",
					TPU_MAX_SHAPES);
	}
	tpu_request_set_shapes(request, &shapes);
	return TPU_OK;
}

void tpu_write_topology(const struct tpu_request *request, struct tpu_text *value)
{
	const struct tpu_smaller_shapes *smaller = &request->smaller;

	if (smaller->is_range)
		tpu_text_printf(value, "%s-", tpu_shape_name(smaller->shapes[0]).text);
	if (request->topology.n_axes)
		tpu_text_printf(value, "%s", tpu_shape_name(request->topology).text);
	for (uint32_t i = 0; !smaller->is_range && i < smaller->count; i++)
		tpu_text_printf(value, ",%s", tpu_shape_name(smaller->shapes[i]).text);
}
