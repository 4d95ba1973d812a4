/* A configuration that parses has a sound inventory, and its flattened copy parses to the same. */
#include "lib/model/config/config.h"
#include "tests/fuzz/fuzz.h"

static void require_sound(const struct tpu_inventory *inventory)
{
	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		const struct tpu_pod *pod = tpu_inventory_pod_of(inventory, id);
		const char *name = inventory->hosts[id].name;
		uint32_t cube = id / TPU_CUBE_HOSTS;

		require(cube - pod->first_cube < pod->n_cubes);
		require((inventory->cubes[cube].present >> id % TPU_CUBE_HOSTS & 1) == !!name);
		if (!name)
			continue;
		require(tpu_inventory_host(inventory, name) == id);
		require(!tpu_inventory_fixed_slice(inventory, id) ==
			(pod->fabric != TPU_FABRIC_STATIC));
	}
}

static void try_config(const char *text)
{
	struct tpu_config *config;
	struct tpu_config *again;
	struct tpu_error err;

	if (tpu_config_parse("input", text, &config, &err) != TPU_OK) {
		require_message(&err);
		require(tpu_starts_with(err.text, "input"));
		return;
	}
	require_sound(&config->inventory);
	require(tpu_config_parse("copy", config->flattened, &again, NULL) == TPU_OK);
	require(strcmp(config->flattened, again->flattened) == 0);
	tpu_config_destroy(config);
	tpu_config_destroy(again);
}

FUZZ_TEXT(try_config)
