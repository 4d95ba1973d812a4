/* Inventories and boards for unit tests, from a few lines of configuration. */
#pragma once

#include "lib/model/config/config.h"
#include "lib/policy/placement/place.h"
#include "tests/unit/suite.h"

#define NOW ((time_t)1000000)

struct cluster {
	struct tpu_config *config;
	struct tpu_board *board;
};

/* Appends a pod whose cubes and hosts are numbered on from first_cube: c0 has h[0-15]. */
static inline void add_pod(struct tpu_text *text, const char *generation, uint32_t first_cube,
			   uint32_t n_cubes)
{
	tpu_text_printf(text, "Pod=p%u Generation=%s\n", first_cube, generation);
	for (uint32_t cube = first_cube; cube < first_cube + n_cubes; cube++)
		tpu_text_printf(text, "Cube=c%u Pod=p%u Nodes=h[%u-%u]\n", cube, first_cube,
				cube * TPU_CUBE_HOSTS, cube * TPU_CUBE_HOSTS + TPU_CUBE_HOSTS - 1);
}

/* Takes over the text. */
static inline struct cluster cluster_of(struct tpu_text *text)
{
	struct cluster cluster = { 0 };
	struct tpu_error err;

	tpu_text_printf(text, "Fabric=exec FabricProgram=/bin/false\n");
	ck_assert_msg(tpu_config_parse("test", tpu_text_peek(text), &cluster.config, &err) ==
			      TPU_OK,
		      "%s", err.text);
	tpu_text_clear(text);
	cluster.board = tpu_board_create(&cluster.config->inventory);
	return cluster;
}

static inline struct cluster cluster_of_cubes(uint32_t n_cubes)
{
	struct tpu_text text = { 0 };

	add_pod(&text, "tpu7x", 0, n_cubes);
	return cluster_of(&text);
}

static inline void cluster_destroy(struct cluster cluster)
{
	tpu_board_destroy(cluster.board);
	tpu_config_destroy(cluster.config);
}

static inline struct tpu_query query_of(const char *generation, const char *shape)
{
	struct tpu_query query = {
		.generation = tpu_generation_find(generation),
		.chips_per_host = TPU_HOST_CHIPS,
		.min_slices = 1,
		.max_slices = 1,
		.now = NOW,
		.duration_s = 3600,
	};

	ck_assert_int_eq(tpu_shape_parse(shape, &query.shape, NULL), TPU_OK);
	return query;
}
