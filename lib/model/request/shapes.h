/* The value of --tpu-topology: a shape, a list of shapes, or a range. */
#pragma once

#include "lib/model/request/request.h"

/* Largest first. */
struct tpu_shapes {
	uint32_t count;
	struct tpu_shape at[TPU_MAX_SHAPES + 1]; /* with room for a fallback */
};

/* A range needs the request's generation. */
struct tpu_shapes tpu_request_shapes(const struct tpu_request *request);
/* shapes holds 1 to TPU_MAX_SHAPES. */
void tpu_request_set_shapes(struct tpu_request *request, const struct tpu_shapes *shapes);
/* Of one shape, if the ends are equal. */
void tpu_request_set_range(struct tpu_request *request, struct tpu_shape least,
			   struct tpu_shape most);

bool tpu_shapes_contain(const struct tpu_shapes *shapes, struct tpu_shape shape);

/* For the table in options.c. */
enum tpu_status tpu_read_topology(struct tpu_request *request, char *value, struct tpu_error *err);
void tpu_write_topology(const struct tpu_request *request, struct tpu_text *value);
