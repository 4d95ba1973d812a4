/* Reads tpuslice.conf and what it includes. Stops at the first error; never waits on a file. */
#include "lib/model/config/config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/base/array.h"
#include "lib/base/file.h"
#include "lib/model/config/generations.h"
#include "lib/model/config/requirements.h"
#include "lib/model/config/settings.h"
#include "lib/model/config/trust.h"

#define FABRIC_UNSET ((enum tpu_fabric_kind)TPU_FABRIC_KINDS)

struct loader {
	struct tpu_config *config;
	struct tpu_statement statement;
	struct tpu_entry *entries;
	size_t n_entries;
	size_t capacity;
	struct tpu_origin *origins; /* where each cluster setting was last given */
	char *files[TPU_CONFIG_MAX_FILES];
	size_t n_files;
	size_t n_bytes;
	struct tpu_text flattened;
	struct tpu_text warnings;
	bool settings_only;
};

static enum tpu_status include_file(struct loader *loader, struct tpu_origin origin, int depth,
				    struct tpu_error *err);

char *tpu_config_path(const char *slurm_conf_path)
{
	const char *chosen = getenv("TPUSLICE_CONF");

	return chosen && *chosen ? tpu_strdup(chosen)
				 : tpu_path_beside(slurm_conf_path, TPU_CONFIG_NAME);
}

/* Slurm gives its configuration to any user who asks. */
bool tpu_config_file_travels(const char *path, const char *slurm_conf_path)
{
	char *beside = tpu_path_beside(slurm_conf_path, basename(path));
	struct stat status;
	bool travels =
		strcmp(path, beside) == 0 && stat(path, &status) == 0 && status.st_mode & S_IROTH;

	free(beside);
	return travels;
}

static bool is_marked(const struct tpu_statement *statement, const struct tpu_settings *settings)
{
	for (size_t i = 0; i < statement->n_pairs; i++)
		if (!strcasecmp(statement->pairs[i].key, settings->rows[0].key))
			return true;
	return false;
}

/* TPU_ENTRY_KINDS for a line of cluster settings, or a generation's. */
static enum tpu_entry_kind kind_of(const struct tpu_statement *statement)
{
	for (enum tpu_entry_kind kind = 0; kind < TPU_ENTRY_KINDS; kind++)
		if (is_marked(statement, &tpu_entry_settings[kind]))
			return kind;
	return TPU_ENTRY_KINDS;
}

static enum tpu_status add_entry(struct loader *loader, enum tpu_entry_kind kind,
				 struct tpu_origin origin, struct tpu_error *err)
{
	const struct tpu_settings *settings = &tpu_entry_settings[kind];
	size_t n_entries = loader->n_entries;
	struct tpu_entry *entry;

	if (n_entries == TPU_MAX_ENTRIES)
		return tpu_fail(err, TPU_BAD_INPUT, "over the limit of %d pods, cubes and slices",
				TPU_MAX_ENTRIES);
	tpu_array_reserve(&loader->entries, &loader->capacity, n_entries + 1);
	entry = &loader->entries[loader->n_entries++];
	*entry = (struct tpu_entry){ .kind = kind, .origin = origin, .fabric = FABRIC_UNSET };
	if (tpu_settings_set_defaults(settings, entry, err) != TPU_OK ||
	    tpu_settings_apply(settings, &loader->statement, entry, err) != TPU_OK)
		return err->code;
	return tpu_generations_check(loader->config, entry->generation, err);
}

static enum tpu_status set_cluster_settings(struct loader *loader, struct tpu_origin origin,
					    struct tpu_error *err)
{
	const struct tpu_settings *settings = &tpu_cluster_settings;

	if (tpu_settings_apply(settings, &loader->statement, loader->config, err) != TPU_OK)
		return err->code;
	for (size_t i = 0; i < loader->statement.n_pairs; i++) {
		const char *key = loader->statement.pairs[i].key;
		struct tpu_origin *last =
			&loader->origins[tpu_settings_find(settings, key) - settings->rows];

		if (last->file && loader->warnings.length < TPU_CONFIG_MAX_BYTES)
			tpu_text_printf(&loader->warnings, "%s:%u: %s replaces the one at %s:%u\n",
					origin.file, origin.line, key, last->file, last->line);
		*last = origin;
	}
	return tpu_config_check_conflicts(loader->config, err);
}

static enum tpu_status apply_statement(struct loader *loader, struct tpu_origin origin,
				       struct tpu_error *err)
{
	enum tpu_entry_kind kind = kind_of(&loader->statement);
	enum tpu_status status = TPU_OK;

	if (kind == TPU_ENTRY_KINDS && is_marked(&loader->statement, &tpu_generation_settings))
		status = tpu_generations_add(loader->config, &loader->statement, err);
	else if (kind == TPU_ENTRY_KINDS)
		status = set_cluster_settings(loader, origin, err);
	else if (!loader->settings_only)
		status = add_entry(loader, kind, origin, err);
	if (status != TPU_OK)
		return tpu_origin_blame(origin, err);
	tpu_statement_format(&loader->statement, &loader->flattened);
	return TPU_OK;
}

static enum tpu_status read_text(struct loader *loader, const char *file, const char *text,
				 int depth, struct tpu_error *err)
{
	struct tpu_scanner scanner = { .next = text, .line = 1 };
	struct tpu_statement *statement = &loader->statement;
	enum tpu_status status = TPU_OK;

	while (status == TPU_OK) {
		struct tpu_origin origin = { .file = file };

		if (tpu_scanner_next(&scanner, statement, err) != TPU_OK)
			return tpu_origin_blame((struct tpu_origin){ file, scanner.line }, err);
		if (!statement->n_pairs)
			break;
		origin.line = statement->line;
		if (statement->n_pairs == 1 &&
		    !strcasecmp(statement->pairs[0].key, TPU_INCLUDE_KEY))
			status = include_file(loader, origin, depth + 1, err);
		else
			status = apply_statement(loader, origin, err);
	}
	return status;
}

/* Takes over path, which may be NULL. The caller frees *text. */
static enum tpu_status fetch_file(struct loader *loader, char *path, char **text,
				  struct tpu_error *err)
{
	size_t length;

	loader->files[loader->n_files++] = path;
	if (tpu_trust_file(path, err) != TPU_OK ||
	    tpu_file_read(path, TPU_CONFIG_MAX_BYTES, text, &length, err) != TPU_OK)
		return err->code;
	loader->n_bytes += length;
	if (loader->n_bytes > TPU_CONFIG_MAX_BYTES)
		return tpu_fail(err, TPU_BAD_INPUT,
				"with %s, the files are over the limit of %d bytes", path,
				TPU_CONFIG_MAX_BYTES);
	if (strlen(*text) != length)
		return tpu_fail(err, TPU_BAD_INPUT,
				"%s has NUL bytes, as UTF-16 does; save it as UTF-8 text", path);
	return TPU_OK;
}

static enum tpu_status include_file(struct loader *loader, struct tpu_origin origin, int depth,
				    struct tpu_error *err)
{
	const char *path = loader->statement.pairs[0].value.data;
	enum tpu_status status;
	char *text = NULL;

	if (!loader->n_files)
		status = tpu_fail(err, TPU_BAD_INPUT, "Include works only in a file");
	else if (depth > TPU_CONFIG_MAX_DEPTH)
		status = tpu_fail(
			err, TPU_BAD_INPUT,
			"Include is nested over the limit of %d deep; does %s include itself?",
			TPU_CONFIG_MAX_DEPTH, path);
	else if (loader->n_files == TPU_CONFIG_MAX_FILES)
		status = tpu_fail(err, TPU_BAD_INPUT, "over the limit of %d files",
				  TPU_CONFIG_MAX_FILES);
	else
		status = fetch_file(loader, tpu_path_beside(origin.file, path), &text, err);
	if (status == TPU_OK) {
		status = read_text(loader, loader->files[loader->n_files - 1], text, depth, err);
	} else {
		/* TPU_NOT_FOUND is kept for the top file, so callers can tell them apart. */
		if (status == TPU_NOT_FOUND)
			err->code = TPU_BAD_INPUT;
		status = tpu_origin_blame(origin, err);
	}
	free(text);
	return status;
}

static enum tpu_status build_inventory(struct loader *loader, struct tpu_error *err)
{
	struct tpu_config *config = loader->config;
	const struct tpu_pod *pod;

	for (size_t i = 0; i < loader->n_entries; i++) {
		struct tpu_entry *entry = &loader->entries[i];

		if (entry->kind != TPU_ENTRY_POD)
			continue;
		if (entry->fabric == FABRIC_UNSET)
			entry->fabric = config->fabric;
		if (!entry->project)
			entry->project = tpu_strdup(config->project);
		if (!entry->zone)
			entry->zone = tpu_strdup(config->zone);
	}
	if (tpu_inventory_build(loader->entries, loader->n_entries, &config->inventory, err) !=
	    TPU_OK)
		return err->code;
	pod = config->inventory.pods;
	for (size_t i = 0; i < loader->n_entries; i++)
		if (loader->entries[i].kind == TPU_ENTRY_POD &&
		    tpu_config_check_pod(config, pod++, err) != TPU_OK)
			return tpu_origin_blame(loader->entries[i].origin, err);
	return TPU_OK;
}

/* text is NULL to read the file of that name. */
static enum tpu_status load(struct loader *loader, const char *name, const char *text,
			    struct tpu_error *err)
{
	struct tpu_config *config = loader->config;
	enum tpu_status status = tpu_settings_set_defaults(&tpu_cluster_settings, config, err);
	char *contents = NULL;

	if (status == TPU_OK && !text)
		status = fetch_file(loader, tpu_strdup(name), &contents, err);
	if (status == TPU_OK)
		status = read_text(loader, name, text ? text : contents, 0, err);
	free(contents);
	if (status != TPU_OK)
		return status;
	config->flattened = tpu_text_take(&loader->flattened);
	config->warnings = tpu_text_take(&loader->warnings);
	config->files.items = tpu_alloc(loader->n_files, sizeof(char *));
	for (; config->files.count < loader->n_files; config->files.count++)
		config->files.items[config->files.count] =
			tpu_strdup(loader->files[config->files.count]);
	/* Most likely a failed copy, which must not replace a working configuration. */
	if (!*config->flattened)
		return tpu_fail(err, TPU_BAD_INPUT, "%s is empty; it needs at least Fabric=", name);
	return build_inventory(loader, err);
}

static void destroy_loader(struct loader *loader)
{
	for (size_t i = 0; i < loader->n_entries; i++)
		tpu_settings_clear(&tpu_entry_settings[loader->entries[i].kind],
				   &loader->entries[i]);
	for (size_t i = 0; i < loader->n_files; i++)
		free(loader->files[i]);
	free(loader->entries);
	free(loader->origins);
	tpu_statement_clear(&loader->statement);
	tpu_text_clear(&loader->flattened);
	tpu_text_clear(&loader->warnings);
	tpu_config_destroy(loader->config);
	free(loader);
}

static enum tpu_status create_config(const char *name, const char *text, bool settings_only,
				     struct tpu_config **config, struct tpu_error *err)
{
	struct loader *loader = tpu_alloc(1, sizeof(*loader));
	struct tpu_error unwanted;
	enum tpu_status status;

	*config = NULL;
	loader->settings_only = settings_only;
	loader->config = tpu_alloc(1, sizeof(*loader->config));
	loader->origins = tpu_alloc(tpu_cluster_settings.n_rows, sizeof(*loader->origins));
	status = load(loader, name, text, err ? err : &unwanted);
	if (status == TPU_OK) {
		*config = loader->config;
		loader->config = NULL;
	}
	destroy_loader(loader);
	return status;
}

enum tpu_status tpu_config_load(const char *path, struct tpu_config **config, struct tpu_error *err)
{
	return create_config(path, NULL, false, config, err);
}

enum tpu_status tpu_config_load_settings(const char *path, struct tpu_config **config,
					 struct tpu_error *err)
{
	return create_config(path, NULL, true, config, err);
}

enum tpu_status tpu_config_parse(const char *name, const char *text, struct tpu_config **config,
				 struct tpu_error *err)
{
	return create_config(name, text, false, config, err);
}

void tpu_config_destroy(struct tpu_config *config)
{
	if (!config)
		return;
	tpu_settings_clear(&tpu_cluster_settings, config);
	tpu_inventory_clear(&config->inventory);
	free(config->flattened);
	free(config->warnings);
	for (size_t i = 0; i < config->files.count; i++)
		free(config->files.items[i]);
	free(config->files.items);
	free(config);
}
