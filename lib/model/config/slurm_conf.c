#include "lib/model/config/slurm_conf.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/file.h"

#define MAX_BYTES (64 << 20)
#define MAX_DEPTH 16
#define SPACE " \t\r"

/* slurm.conf and plugstack.conf have comments and includes in common. */
struct walk {
	bool (*visit)(struct walk *walk, char *line); /* false when out of memory */
	const struct tpu_slurm_conf *conf;
	void *result;
	const char *wanted;
	bool optional_files;
	int depth;
};

static enum tpu_status walk_file(struct walk *walk, const char *path, struct tpu_error *err);

char *tpu_slurm_library_directory(void)
{
	void *symbol = dlsym(RTLD_DEFAULT, "slurm_api_version");
	Dl_info library;

	return symbol && dladdr(symbol, &library) ? tpu_path_beside(library.dli_fname, "") : NULL;
}

char *tpu_slurm_conf_find(void)
{
	static const char *const usual[] = { "/etc/slurm/slurm.conf",
					     "/run/slurm/conf/slurm.conf" };
	const char *chosen = getenv("SLURM_CONF");
	char *directory;
	char *path;

	if (chosen)
		return tpu_strdup(chosen);
	directory = tpu_slurm_library_directory();
	path = directory ? tpu_format("%s../etc/slurm.conf", directory) : NULL;
	free(directory);
	if (path && access(path, F_OK) == 0)
		return path;
	free(path);
	for (size_t i = 0; i < TPU_COUNT(usual); i++)
		if (access(usual[i], F_OK) == 0)
			return tpu_strdup(usual[i]);
	return tpu_strdup(usual[0]);
}

/* Slurm replaces %c by the cluster's name. */
static char *include_pattern(const struct walk *walk, const char *file, const char *written)
{
	const char *mark = strstr(written, "%c");
	char *expanded =
		mark ? tpu_format("%.*s%s%s", (int)(mark - written), written,
				  tpu_slurm_conf_get(walk->conf, "ClusterName", ""), mark + 2)
		     : tpu_strdup(written);
	char *pattern = expanded ? tpu_path_beside(file, expanded) : NULL;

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

static enum tpu_status walk_file(struct walk *walk, const char *path, struct tpu_error *err)
{
	char *text;
	enum tpu_status status = tpu_file_read(path, MAX_BYTES, &text, NULL, err);

	if (status == TPU_NOT_FOUND && walk->optional_files)
		return TPU_OK;
	for (char *rest = text; rest && status == TPU_OK;) {
		char *line = strsep(&rest, "\n");
		size_t n_first;

		line = tpu_trim(strsep(&line, "#"));
		n_first = strcspn(line, SPACE);
		if (n_first == strlen(TPU_INCLUDE_KEY) &&
		    !strncasecmp(line, TPU_INCLUDE_KEY, n_first))
			status = walk_include(walk, path, tpu_trim(line + n_first), err);
		else if (*line && !walk->visit(walk, line))
			tpu_out_of_memory();
	}
	free(text);
	return status;
}

static void keep_pair(struct tpu_slurm_conf *conf, struct tpu_pair *pair)
{
	struct tpu_pair *grown = tpu_resize(conf->settings, conf->n_settings + 1, sizeof(*grown));

	conf->settings = grown;
	grown[conf->n_settings++] = *pair;
	pair->value = (struct tpu_text){ 0 };
}

static bool visit_settings(struct walk *walk, char *line)
{
	struct tpu_scanner scanner = { .next = line };
	struct tpu_statement statement = { 0 };

	if (!strncasecmp(line, "NodeName", strlen("NodeName")) ||
	    !strncasecmp(line, "PartitionName", strlen("PartitionName")))
		return true;
	/* The pairs before a fault are good. */
	tpu_scanner_next(&scanner, &statement, NULL);
	for (size_t i = 0; i < statement.n_pairs && statement.pairs[i].value.length; i++)
		keep_pair(walk->result, &statement.pairs[i]);
	tpu_statement_clear(&statement);
	return true;
}

enum tpu_status tpu_slurm_conf_read(const char *path, struct tpu_slurm_conf *conf,
				    struct tpu_error *err)
{
	struct walk walk = { .visit = visit_settings, .conf = conf, .result = conf };

	*conf = (struct tpu_slurm_conf){ .path = tpu_strdup(path) };
	return walk_file(&walk, path, err);
}

void tpu_slurm_conf_clear(struct tpu_slurm_conf *conf)
{
	for (size_t i = 0; i < conf->n_settings; i++)
		tpu_text_clear(&conf->settings[i].value);
	free(conf->settings);
	free(conf->path);
	*conf = (struct tpu_slurm_conf){ 0 };
}

const char *tpu_slurm_conf_get(const struct tpu_slurm_conf *conf, const char *key,
			       const char *fallback)
{
	for (size_t i = conf->n_settings; i--;)
		if (strcasecmp(conf->settings[i].key, key) == 0)
			return conf->settings[i].value.data;
	return fallback;
}

/* "required PATH ARGUMENT...", or "optional". */
static bool visit_plugin(struct walk *walk, char *line)
{
	char **listed = walk->result;
	char *path = tpu_trim(line + strcspn(line, SPACE));

	path[strcspn(path, SPACE)] = '\0';
	if (*listed || strcmp(basename(path), walk->wanted) != 0)
		return true;
	*listed = tpu_strdup(path);
	return *listed;
}

enum tpu_status tpu_plugstack_find(const struct tpu_slurm_conf *conf, const char *name,
				   char **listed, struct tpu_error *err)
{
	char *path = tpu_path_beside(conf->path,
				     tpu_slurm_conf_get(conf, "PlugStackConfig", "plugstack.conf"));
	struct walk walk = {
		.visit = visit_plugin,
		.conf = conf,
		.result = listed,
		.wanted = name,
		.optional_files = true,
	};
	enum tpu_status status;

	*listed = NULL;
	status = walk_file(&walk, path, err);
	if (*listed)
		status = TPU_OK;
	else if (status == TPU_OK)
		status = tpu_fail(err, TPU_NOT_FOUND, "%s is not in %s", name, path);
	free(path);
	return status;
}
