#include "lib/model/config/slurm_conf.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/array.h"
#include "lib/base/file.h"

#define MAX_BYTES (64 << 20)
#define MAX_DEPTH 16
#define SPACE " \t\r"

/* slurm.conf and plugstack.conf have comments and includes in common. */
struct walk {
	struct tpu_slurm_conf *result;
	const struct tpu_slurm_conf *conf; /* slurm.conf, which may be the result */
	size_t line_capacity;
	size_t setting_capacity;
	int depth;
};

static enum tpu_status walk_file(struct walk *walk, const char *path, struct tpu_error *err);

char *tpu_slurm_library_directory(void)
{
	void *symbol = dlsym(RTLD_DEFAULT, "slurm_api_version");
	Dl_info library;

	return symbol && dladdr(symbol, &library) ? tpu_path_beside(library.dli_fname, "") : NULL;
}

char *tpu_slurm_conf_default(void)
{
	static const char *const usual[] = { "/etc/slurm/slurm.conf",
					     "/run/slurm/conf/slurm.conf" };
	char *directory = tpu_slurm_library_directory();
	char *path = directory ? tpu_format("%s../etc/slurm.conf", directory) : NULL;

	free(directory);
	if (path && access(path, F_OK) == 0)
		return path;
	free(path);
	for (size_t i = 0; i < TPU_COUNT(usual); i++)
		if (access(usual[i], F_OK) == 0)
			return tpu_strdup(usual[i]);
	return tpu_strdup(usual[0]);
}

char *tpu_slurm_conf_find(void)
{
	const char *chosen = getenv("SLURM_CONF");

	return chosen ? tpu_strdup(chosen) : tpu_slurm_conf_default();
}

/* Slurm replaces %c by the cluster's name. */
static char *include_pattern(const struct walk *walk, const char *file, const char *written)
{
	const char *mark = strstr(written, "%c");
	char *expanded =
		mark ? tpu_format("%.*s%s%s", (int)(mark - written), written,
				  tpu_slurm_conf_get(walk->conf, "ClusterName", ""), mark + 2)
		     : tpu_strdup(written);
	char *pattern = tpu_path_beside(file, expanded);

	/* Releases differ on where the path in an included file starts from. */
	if (!strchr(pattern, '*') && access(pattern, F_OK) != 0) {
		free(pattern);
		pattern = tpu_path_beside(walk->conf->path, expanded);
	}
	free(expanded);
	return pattern;
}

static enum tpu_status walk_include(struct walk *walk, const char *file, const char *written,
				    struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	glob_t matches = { 0 };
	char *pattern;

	if (walk->depth == MAX_DEPTH)
		return tpu_fail(err, TPU_BAD_INPUT, "%s: Include is nested too deep", file);
	pattern = include_pattern(walk, file, written);
	if (glob(pattern, GLOB_NOCHECK, NULL, &matches) != 0)
		tpu_out_of_memory();
	walk->depth++;
	for (size_t i = 0; i < matches.gl_pathc && status == TPU_OK; i++)
		if (!strchr(matches.gl_pathv[i], '*'))
			status = walk_file(walk, matches.gl_pathv[i], err);
	walk->depth--;
	globfree(&matches);
	free(pattern);
	return status;
}

/* Every pair after one of these on its line describes that thing, and not the cluster. */
static bool starts_record(const char *key)
{
	static const char *const keys[] = { "NodeName", "PartitionName", "NodeSet", "DownNodes",
					    "FrontendName" };

	for (size_t i = 0; i < TPU_COUNT(keys); i++)
		if (strcasecmp(key, keys[i]) == 0)
			return true;
	return false;
}

struct pair {
	const char *key;
	size_t key_length;
	const char *value;
	size_t length;
};

/* Moves *text past the next Key=Value, and any other word before it. False at the end. */
static bool next_pair(const char **text, struct pair *pair)
{
	const char *next = *text;
	const char *quote;

	do {
		pair->key = next + strspn(next, SPACE);
		pair->key_length = strcspn(pair->key, SPACE "=");
		next = pair->key + pair->key_length;
		next += strspn(next, SPACE);
	} while (*next && *next != '=');
	if (!*next)
		return false;
	pair->value = next + 1 + strspn(next + 1, SPACE);
	quote = *pair->value == '"' ? strchr(pair->value + 1, '"') : NULL;
	pair->length = quote ? (size_t)(quote + 1 - pair->value) : strcspn(pair->value, SPACE);
	*text = pair->value + pair->length;
	return true;
}

static char *unquoted(const char *value, size_t length)
{
	int is_quoted = length > 1 && *value == '"' && value[length - 1] == '"';

	return tpu_format("%.*s", (int)length - 2 * is_quoted, value + is_quoted);
}

const char *tpu_slurm_line_find(const char *text, const char *key, size_t *length)
{
	struct pair pair;

	while (next_pair(&text, &pair)) {
		if (pair.key_length == strlen(key) &&
		    !strncasecmp(pair.key, key, pair.key_length)) {
			*length = pair.length;
			return pair.value;
		}
	}
	return NULL;
}

char *tpu_slurm_line_get(const char *text, const char *key)
{
	size_t length;
	const char *value = tpu_slurm_line_find(text, key, &length);

	return value ? unquoted(value, length) : NULL;
}

const char *tpu_slurm_line_included(const char *text)
{
	size_t length = strcspn(text, SPACE);

	if (length != strlen(TPU_INCLUDE_KEY) || strncasecmp(text, TPU_INCLUDE_KEY, length) != 0)
		return NULL;
	return text + length + strspn(text + length, SPACE);
}

bool tpu_slurm_list_has(const char *list, const char *item)
{
	for (const char *at = list; *at && (at = strcasestr(at, item)); at++)
		if ((at == list || strchr(",/", at[-1])) && strchr(",:=", at[strlen(item)]))
			return true;
	return false;
}

static void keep_settings(struct walk *walk, const char *text)
{
	struct tpu_slurm_conf *conf = walk->result;
	struct pair pair;

	while (next_pair(&text, &pair)) {
		char *key = tpu_format("%.*s", (int)pair.key_length, pair.key);

		if (starts_record(key)) {
			free(key);
			return;
		}
		tpu_array_reserve(&conf->settings, &walk->setting_capacity, conf->n_settings + 1);
		conf->settings[conf->n_settings++] =
			(struct tpu_slurm_setting){ key, unquoted(pair.value, pair.length),
						    conf->n_lines - 1 };
	}
}

/* Takes the next statement off *rest. line->last is the number of the line before. */
static void take_line(char **rest, struct tpu_slurm_line *line)
{
	struct tpu_text joined = { 0 };
	bool goes_on;

	line->first = line->last + 1;
	do {
		char *part = strsep(rest, "\n");
		size_t length = 0;

		while (part[length] &&
		       (part[length] != '#' || (length && part[length - 1] == '\\')))
			length++;
		while (length && strchr(SPACE, part[length - 1]))
			length--;
		goes_on = length && part[length - 1] == '\\';
		tpu_text_append(&joined, part, length - goes_on);
		line->last++;
	} while (goes_on && *rest);
	line->text = tpu_strdup(tpu_text_peek(&joined) + strspn(tpu_text_peek(&joined), SPACE));
	tpu_text_clear(&joined);
}

static enum tpu_status walk_file(struct walk *walk, const char *path, struct tpu_error *err)
{
	struct tpu_slurm_conf *result = walk->result;
	struct tpu_slurm_line line = { 0 };
	char *text;
	enum tpu_status status = tpu_file_read(path, MAX_BYTES, &text, NULL, err);

	if (status != TPU_OK)
		return status == TPU_NOT_FOUND && result != walk->conf ? TPU_OK : status;
	result->files = tpu_resize(result->files, result->n_files + 1, sizeof(*result->files));
	line.file = result->files[result->n_files++] = tpu_strdup(path);
	for (char *rest = text; rest && status == TPU_OK;) {
		const char *included;

		take_line(&rest, &line);
		if (!*line.text) {
			free(line.text);
			continue;
		}
		tpu_array_reserve(&result->lines, &walk->line_capacity, result->n_lines + 1);
		result->lines[result->n_lines++] = line;
		if ((included = tpu_slurm_line_included(line.text)))
			status = walk_include(walk, path, included, err);
		else if (result == walk->conf)
			keep_settings(walk, line.text);
	}
	free(text);
	return status;
}

enum tpu_status tpu_slurm_conf_read(const char *path, struct tpu_slurm_conf *conf,
				    struct tpu_error *err)
{
	*conf = (struct tpu_slurm_conf){ .path = tpu_strdup(path) };
	return walk_file(&(struct walk){ .result = conf, .conf = conf }, path, err);
}

void tpu_slurm_conf_clear(struct tpu_slurm_conf *conf)
{
	for (size_t i = 0; i < conf->n_settings; i++) {
		free(conf->settings[i].key);
		free(conf->settings[i].value);
	}
	for (size_t i = 0; i < conf->n_lines; i++)
		free(conf->lines[i].text);
	for (size_t i = 0; i < conf->n_files; i++)
		free(conf->files[i]);
	free(conf->settings);
	free(conf->lines);
	free(conf->files);
	free(conf->path);
	*conf = (struct tpu_slurm_conf){ 0 };
}

const struct tpu_slurm_setting *tpu_slurm_conf_last(const struct tpu_slurm_conf *conf,
						    const char *key)
{
	for (size_t i = conf->n_settings; i--;)
		if (strcasecmp(conf->settings[i].key, key) == 0)
			return &conf->settings[i];
	return NULL;
}

const char *tpu_slurm_conf_get(const struct tpu_slurm_conf *conf, const char *key,
			       const char *fallback)
{
	const struct tpu_slurm_setting *setting = tpu_slurm_conf_last(conf, key);

	return setting && *setting->value ? setting->value : fallback;
}

char *tpu_plugstack_path(const struct tpu_slurm_conf *conf)
{
	return tpu_path_beside(conf->path,
			       tpu_slurm_conf_get(conf, "PlugStackConfig", "plugstack.conf"));
}

enum tpu_status tpu_plugstack_read(const struct tpu_slurm_conf *conf,
				   struct tpu_slurm_conf *plugstack, struct tpu_error *err)
{
	*plugstack = (struct tpu_slurm_conf){ .path = tpu_plugstack_path(conf) };
	return walk_file(&(struct walk){ .result = plugstack, .conf = conf }, plugstack->path, err);
}

char *tpu_plugstack_line_loads(const char *text, const char *name)
{
	char *path;

	text += strcspn(text, SPACE);
	text += strspn(text, SPACE);
	path = tpu_format("%.*s", (int)strcspn(text, SPACE), text);
	if (strcmp(basename(path), name) == 0)
		return path;
	free(path);
	return NULL;
}

enum tpu_status tpu_plugstack_find(const struct tpu_slurm_conf *conf, const char *name,
				   char **listed, struct tpu_error *err)
{
	struct tpu_slurm_conf plugstack;
	enum tpu_status status = tpu_plugstack_read(conf, &plugstack, err);

	*listed = NULL;
	for (size_t i = 0; i < plugstack.n_lines && !*listed; i++)
		*listed = tpu_plugstack_line_loads(plugstack.lines[i].text, name);
	if (*listed)
		status = TPU_OK;
	else if (status == TPU_OK)
		status = tpu_fail(err, TPU_NOT_FOUND, "%s is not in %s", name, plugstack.path);
	tpu_slurm_conf_clear(&plugstack);
	return status;
}
