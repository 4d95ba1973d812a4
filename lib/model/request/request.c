/* The shapes that a request names: its fallbacks, and whether its options agree. */
#include "lib/model/request/request.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static enum tpu_status read_shape_list(char *list, struct tpu_fallback *fallback,
				       struct tpu_error *err)
{
	while (list) {
		struct tpu_error cause;

		if (fallback->n_shapes == TPU_MAX_FALLBACKS)
			return tpu_fail(err, TPU_BAD_INPUT, "list at most %d shapes",
					TPU_MAX_FALLBACKS);
		if (tpu_shape_parse(strsep(&list, ","), &fallback->shapes[fallback->n_shapes++],
				    &cause))
			return tpu_fail(err, TPU_BAD_INPUT,
					"not auto, none or a list of shapes: %s", cause.text);
	}
	return TPU_OK;
}

enum tpu_status tpu_fallback_parse(const char *text, struct tpu_fallback *fallback,
				   struct tpu_error *err)
{
	struct tpu_fallback read = { .mode = TPU_FALLBACK_LIST };
	enum tpu_status status = TPU_OK;
	char *copy = tpu_strdup(text);
	char *trimmed;

	trimmed = tpu_trim(copy);
	if (strcasecmp(trimmed, "auto") == 0)
		read.mode = TPU_FALLBACK_AUTO;
	else if (strcasecmp(trimmed, "none") == 0)
		read.mode = TPU_FALLBACK_NONE;
	else
		status = read_shape_list(trimmed, &read, err);
	free(copy);
	if (!status)
		*fallback = read;
	return status;
}

static enum tpu_status check_fallback(const struct tpu_request *request, struct tpu_shape fallback,
				      struct tpu_shape wanted, struct tpu_error *err)
{
	struct tpu_error cause;

	if (tpu_shape_check(request->generation, fallback, &cause))
		return tpu_fail(err, TPU_BAD_INPUT, "--tpu-fallback: %s", cause.text);
	if (wanted.n_axes && (fallback.n_axes != wanted.n_axes ||
			      tpu_shape_chips(fallback) >= tpu_shape_chips(wanted)))
		return tpu_fail(err, TPU_BAD_INPUT,
				"--tpu-fallback: %s is not a smaller shape of the same kind as %s; "
				"leave it out, or write --tpu-fallback=auto",
				tpu_shape_name(fallback).text, tpu_shape_name(wanted).text);
	return TPU_OK;
}

static enum tpu_status check_type_agrees(const struct tpu_request *request, struct tpu_error *err)
{
	const struct tpu_generation *generation = request->generation;
	uint32_t n_chips = tpu_shape_chips(request->topology);

	if (request->type_shape.n_axes && !tpu_shape_equal(request->type_shape, request->topology))
		return tpu_fail(err, TPU_BAD_INPUT,
				"--tpu-type asks for %s but --tpu-topology for %s; "
				"write --tpu-type=%s, or leave --tpu-topology out",
				tpu_shape_name(request->type_shape).text,
				tpu_shape_name(request->topology).text, generation->name);
	if (request->type_chips && request->type_chips != n_chips)
		return tpu_fail(err, TPU_BAD_INPUT,
				"--tpu-type asks for %u chips but --tpu-topology=%s has %u; "
				"write --tpu-type=%s, or leave --tpu-topology out",
				request->type_chips, tpu_shape_name(request->topology).text,
				n_chips, tpu_accelerator_type(generation, request->topology).text);
	return TPU_OK;
}

static enum tpu_status check_smaller(const struct tpu_request *request, struct tpu_error *err)
{
	const struct tpu_smaller_shapes *smaller = &request->smaller;

	if (smaller->count && (request->type_chips || request->type_shape.n_axes))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"--tpu-type asks for one size but --tpu-topology for several; write "
			"--tpu-type=%s",
			request->generation->name);
	if (smaller->count && request->max_slices > request->min_slices)
		return tpu_fail(err, TPU_BAD_INPUT,
				"--tpu-topology and --tpu-slices cannot both vary; write "
				"--tpu-slices=%u, or one shape",
				request->min_slices);
	for (uint32_t i = 0; i < smaller->count; i++) {
		if (smaller->shapes[i].n_axes != request->topology.n_axes)
			return tpu_fail(
				err, TPU_BAD_INPUT,
				"--tpu-topology: %s and %s are shapes of different generations",
				tpu_shape_name(smaller->shapes[i]).text,
				tpu_shape_name(request->topology).text);
		if (tpu_shape_check(request->generation, smaller->shapes[i], err))
			return TPU_BAD_INPUT;
	}
	return TPU_OK;
}

enum tpu_status tpu_request_shape(const struct tpu_request *request, struct tpu_shape *shape,
				  struct tpu_error *err)
{
	struct tpu_shape wanted = request->type_shape;

	if (request->topology.n_axes) {
		wanted = request->topology;
		if (tpu_shape_check(request->generation, wanted, err) ||
		    check_smaller(request, err) || check_type_agrees(request, err))
			return TPU_BAD_INPUT;
	} else if (request->type_chips) {
		wanted = tpu_shape_near_chips(request->generation, request->type_chips);
	}
	for (uint32_t i = 0; i < request->fallback.n_shapes; i++) {
		if (check_fallback(request, request->fallback.shapes[i],
				   request->smaller.count ? tpu_request_least(request) : wanted,
				   err))
			return TPU_BAD_INPUT;
	}
	*shape = wanted;
	return TPU_OK;
}

bool tpu_request_uses_jax(const struct tpu_request *request)
{
	return request->framework == TPU_FRAMEWORK_UNSET || request->framework == TPU_FRAMEWORK_JAX;
}
