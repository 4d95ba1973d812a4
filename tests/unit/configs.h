/* Configurations for tests. */
#pragma once

#include "lib/model/config/config.h"
#include "tests/unit/suite.h"

#define EXEC_FABRIC "Fabric=exec FabricProgram=/bin/fabric\n"

static inline struct tpu_config *parse_config(const char *text)
{
	struct tpu_config *config;
	struct tpu_error err;

	ck_assert_msg(tpu_config_parse("f", text, &config, &err) == TPU_OK, "%s", err.text);
	return config;
}

/* Pods p0, p1, ... of tpu7x cubes c0, c1, ... of hosts t0, t1, ..., whose ids are their numbers. */
static inline struct tpu_config *config_of_pods(uint32_t n_pods, uint32_t n_cubes, const char *more)
{
	struct tpu_text text = { 0 };
	struct tpu_config *config;

	tpu_text_printf(&text, EXEC_FABRIC "%s\n", more);
	for (uint32_t pod = 0; pod < n_pods; pod++)
		tpu_text_printf(&text, "Pod=p%u Generation=tpu7x\n", pod);
	for (uint32_t cube = 0; cube < n_pods * n_cubes; cube++)
		tpu_text_printf(&text, "Cube=c%u Pod=p%u Nodes=t[%u-%u]\n", cube, cube / n_cubes,
				cube * TPU_CUBE_HOSTS, (cube + 1) * TPU_CUBE_HOSTS - 1);
	config = parse_config(tpu_text_peek(&text));
	tpu_text_clear(&text);
	return config;
}
