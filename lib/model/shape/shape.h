/* Slice shapes in chips: parsing, legality, sizes and accelerator type names. */
#pragma once

#include "lib/base/error.h"
#include "lib/model/shape/generation.h"

#define TPU_CUBE_EDGE 4
#define TPU_MAX_AXIS 256

struct tpu_shape {
	uint32_t n_axes;  /* 2 or 3; 0 means "no shape" */
	uint32_t axis[3]; /* the third is 1 in 2D */
};

/* Returned by value, so that tpu_shape_name(shape).text can be a printf argument. */
struct tpu_name {
	char text[40];
};

/* Checks syntax and range only. Accepts 8X8X8, 8×8×8 and stray spaces. */
enum tpu_status tpu_shape_parse(const char *text, struct tpu_shape *shape, struct tpu_error *err);

/*
 * Whether the generation (if NULL, any) has this shape. A refusal gives the cause and the nearest
 * legal shape.
 */
enum tpu_status tpu_shape_check(const struct tpu_generation *generation, struct tpu_shape shape,
				struct tpu_error *err);

bool tpu_shape_equal(struct tpu_shape a, struct tpu_shape b);
uint32_t tpu_shape_chips(struct tpu_shape shape);
/* At least 1. */
uint32_t tpu_shape_hosts(struct tpu_shape shape, uint32_t chips_per_host);
struct tpu_name tpu_shape_name(struct tpu_shape shape);
struct tpu_name tpu_accelerator_type(const struct tpu_generation *generation,
				     struct tpu_shape shape);

/* The most cube-like legal shape of exactly n_chips; false if there is none. */
bool tpu_shape_of_chips(const struct tpu_generation *generation, uint32_t n_chips,
			struct tpu_shape *shape);

/* The most cube-like of the largest legal shapes with at most max_chips; false if there is none. */
bool tpu_shape_at_most(const struct tpu_generation *generation, uint32_t max_chips,
		       struct tpu_shape *shape);

/* The legal shape most like wanted, which may be illegal or have the wrong number of axes. */
struct tpu_shape tpu_shape_nearest(const struct tpu_generation *generation,
				   struct tpu_shape wanted);

/* The most cube-like legal shape of the size nearest to n_chips. */
struct tpu_shape tpu_shape_near_chips(const struct tpu_generation *generation, uint64_t n_chips);

/* Walks the legal shapes: start from { 0 }. False after the last. */
bool tpu_shape_next(const struct tpu_generation *generation, struct tpu_shape *shape);
