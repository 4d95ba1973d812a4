#include "lib/model/config/generations.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/model/config/slurm_conf.h"

#define CUBE_CHIPS (TPU_CUBE_HOSTS * TPU_HOST_CHIPS)

#define refuse(err, ...) tpu_fail((err), TPU_BAD_INPUT, __VA_ARGS__)
#define ROW(key_, parser, field)                                                                   \
	.key = (key_), .parse = (parser), .offset = offsetof(struct line, field)

/* A number that is not given is 0. */
struct line {
	char *name;
	const struct tpu_generation *like;
	uint32_t pci_device;
	uint32_t chiplets;
	uint32_t cores;
	uint32_t max_chips;
};

static enum tpu_status read_pci_device(const struct tpu_setting *setting, const char *text,
				       void *field, struct tpu_error *err)
{
	char *end;
	unsigned long id = strtoul(text, &end, 16);

	(void)setting;
	if (*end || !id || id > UINT16_MAX)
		return refuse(err,
			      "give the device id that lspci -n shows after 1ae0:, as in 0076");
	*(uint32_t *)field = (uint32_t)id;
	return TPU_OK;
}

static const struct tpu_setting rows[] = {
	{ ROW("Generation", tpu_value_text, name) },
	{ ROW("Like", tpu_value_generation, like) },
	{ ROW("PciDevice", read_pci_device, pci_device) },
	{ ROW("Chiplets", tpu_value_number, chiplets), .min = 1, .max = 2 },
	{ ROW("CoresPerChip", tpu_value_number, cores), .min = 1, .max = 8 },
	{ ROW("MaxChips", tpu_value_number, max_chips), .min = CUBE_CHIPS,
	  .max = TPU_MAX_POD_CUBES * CUBE_CHIPS },
};

const struct tpu_settings tpu_generation_settings = { "a Generation line", rows, TPU_COUNT(rows) };

static bool defines(const struct tpu_config *config, const struct tpu_generation *generation)
{
	for (uint32_t i = 0; i < config->n_generations; i++)
		if (config->generations[i] == generation)
			return true;
	return false;
}

/* In an accelerator type a dash ends the name, and a shape starts with a digit. */
static bool is_name(const char *name)
{
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789");

	return !name[length] && length <= TPU_MAX_GENERATION_NAME && !isdigit((unsigned char)*name);
}

static enum tpu_status check_line(const struct tpu_config *config, const struct line *line,
				  struct tpu_error *err)
{
	const struct tpu_generation *known = tpu_generation_find(line->name);

	if (known && !known->like)
		return refuse(err, "%s is built in and needs no definition; name it on a Pod line",
			      line->name);
	if (known && defines(config, known))
		return refuse(err, "generation %s is defined twice", line->name);
	if (!is_name(line->name))
		return refuse(err,
			      "a generation's name has up to %d lower-case letters and digits, "
			      "and starts with a letter",
			      TPU_MAX_GENERATION_NAME);
	if (!line->like || line->like->like)
		return refuse(err, "generation %s needs Like= with a built-in one, such as %s",
			      line->name, tpu_generation_at(0)->name);
	if (line->max_chips && line->like->n_axes == 2)
		return refuse(err, "MaxChips is for 3D generations; %s has the shapes of %s",
			      line->name, line->like->name);
	return TPU_OK;
}

static enum tpu_status define(struct tpu_config *config, const struct line *line,
			      struct tpu_error *err)
{
	struct tpu_generation *generation = tpu_generation_define(line->name, line->like);

	if (!generation)
		return refuse(err, "over the limit of %d generations", TPU_MAX_SITE_GENERATIONS);
	if (line->pci_device)
		generation->pci_device = (uint16_t)line->pci_device;
	if (line->chiplets)
		generation->chiplets = line->chiplets;
	if (line->cores)
		generation->type_units_per_chip = line->cores;
	if (line->max_chips)
		generation->max_chips = line->max_chips;
	config->generations[config->n_generations++] = generation;
	return TPU_OK;
}

enum tpu_status tpu_generations_add(struct tpu_config *config, struct tpu_statement *statement,
				    struct tpu_error *err)
{
	struct line line = { 0 };
	bool failed = tpu_settings_apply(&tpu_generation_settings, statement, &line, err) ||
		      check_line(config, &line, err) || define(config, &line, err);

	tpu_settings_clear(&tpu_generation_settings, &line);
	return failed ? TPU_BAD_INPUT : TPU_OK;
}

enum tpu_status tpu_generations_check(const struct tpu_config *config,
				      const struct tpu_generation *generation,
				      struct tpu_error *err)
{
	if (generation && generation->like && !defines(config, generation))
		return refuse(err, "no earlier line defines generation %s", generation->name);
	return TPU_OK;
}

void tpu_generations_learn(void)
{
	char *slurm_conf = tpu_slurm_conf_find();
	char *path = tpu_config_path(slurm_conf);
	struct tpu_config *config;

	tpu_config_load_settings(path, &config, NULL);
	tpu_config_destroy(config);
	free(path);
	free(slurm_conf);
}
