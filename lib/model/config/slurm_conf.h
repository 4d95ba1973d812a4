/*
 * Slurm's files as they are on this machine's disk. They are read without libslurm, which ends the
 * process when an installation is broken, and that is just when they are needed.
 */
#pragma once

#include "lib/model/config/scanner.h"

/* A statement, without comments, and with its continuations joined. Lines count from 1. */
struct tpu_slurm_line {
	char *text;
	const char *file;
	uint32_t first;
	uint32_t last;
};

struct tpu_slurm_setting {
	char *key;
	char *value;
	size_t line; /* an index into lines */
};

struct tpu_slurm_conf {
	char *path;
	char **files; /* that one, and all that it includes */
	size_t n_files;
	struct tpu_slurm_line *lines; /* in the order that Slurm reads them; Include too */
	size_t n_lines;
	struct tpu_slurm_setting
		*settings; /* in order; those of nodes and partitions are left out */
	size_t n_settings;
};

/* $SLURM_CONF, else where the libslurm in use keeps it. The caller frees it. */
char *tpu_slurm_conf_find(void);

/* Likewise, for a program that has no $SLURM_CONF. */
char *tpu_slurm_conf_default(void);

/* Where the libslurm in use is, ending in a slash. The caller frees it; NULL if unknown. */
char *tpu_slurm_library_directory(void);

/* Follows Include, and skips what it cannot parse. The caller always clears conf. */
enum tpu_status tpu_slurm_conf_read(const char *path, struct tpu_slurm_conf *conf,
				    struct tpu_error *err);
void tpu_slurm_conf_clear(struct tpu_slurm_conf *conf);

/* The last value given for key, which is the one that counts. */
const char *tpu_slurm_conf_get(const struct tpu_slurm_conf *conf, const char *key,
			       const char *fallback);

/* That setting itself, or NULL. */
const struct tpu_slurm_setting *tpu_slurm_conf_last(const struct tpu_slurm_conf *conf,
						    const char *key);

/* Where the value of Key= starts in the text of a line, quotes included; NULL if it has none. */
const char *tpu_slurm_line_find(const char *text, const char *key, size_t *length);

/* A copy of that value without its quotes, or NULL. The caller frees it. */
char *tpu_slurm_line_get(const char *text, const char *key);

/* What an Include line names; NULL for any other line. */
const char *tpu_slurm_line_included(const char *text);

/* Whether a list with commas has the item, in any case, alone or before a colon or a "=". */
bool tpu_slurm_list_has(const char *list, const char *item);

/* Where PlugStackConfig is. The caller frees it. */
char *tpu_plugstack_path(const struct tpu_slurm_conf *conf);

/* Its lines, and those of its includes. It may be missing. The caller always clears plugstack. */
enum tpu_status tpu_plugstack_read(const struct tpu_slurm_conf *conf,
				   struct tpu_slurm_conf *plugstack, struct tpu_error *err);

/* The path on a line "required PATH ..." if its file has that name, else NULL. The caller frees it.
 */
char *tpu_plugstack_line_loads(const char *text, const char *name);

/*
 * The path or file name by which PlugStackConfig loads the SPANK plugin with that file name. The
 * caller frees it. TPU_NOT_FOUND only if every file was read, and none lists the plugin.
 */
enum tpu_status tpu_plugstack_find(const struct tpu_slurm_conf *conf, const char *name,
				   char **listed, struct tpu_error *err);
