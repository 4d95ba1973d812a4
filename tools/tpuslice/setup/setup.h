/* tpuslice setup: edits copies of the site's files, and writes them out with the steps to take. */
#pragma once

#include "lib/base/json.h"
#include "lib/model/config/config.h"
#include "tools/tpuslice/check/site.h"

/* Before a line of the site's that is put aside until --remove. */
#define TPU_SET_ASIDE "#tpuslice# "
#define TPU_CHIPS_ADDED "# tpuslice setup added gres/" TPU_CHIP_GRES ", and --remove takes it out."

struct tpu_setup_file {
	char *path;   /* where it belongs */
	char *before; /* NULL if it is new */
	char **lines; /* without their ends; NULL for one that was removed */
	size_t n_lines;
	struct tpu_text appended;
	mode_t mode;
	bool is_inert; /* until slurm.conf loads tpuslice */
	char *name;    /* in the output, once it is written; NULL if it is unchanged */
	struct tpu_setup_file *next;
};

struct tpu_setup_plan {
	bool removes;
	char *output;
	char *prefix; /* of this installation */
	struct tpu_slurm_conf conf;
	struct tpu_slurm_conf plugstack;
	struct tpu_config *config; /* without pods, if there is no tpuslice.conf yet */
	char *plugin_dirs;         /* a new PluginDir, or NULL */
	struct tpu_setup_file *files;
	struct json_object *notes;
	struct json_object *steps;
	struct tpu_error failure; /* the first; no later edit is then of any account */
};

/* files.c */

/* The copy of that file, which is read at the first call. */
struct tpu_setup_file *tpu_setup_file(struct tpu_setup_plan *plan, const char *path);
/* The same for a file beside slurm.conf. */
struct tpu_setup_file *tpu_setup_file_beside(struct tpu_setup_plan *plan, const char *name);
void tpu_setup_empty(struct tpu_setup_file *file);

/* Gives the key that value on the line, adding it if need be. NULL takes the key off the line. */
void tpu_setup_set(struct tpu_setup_plan *plan, const struct tpu_slurm_line *line, const char *key,
		   const char *value);
void tpu_setup_remove(struct tpu_setup_plan *plan, const struct tpu_slurm_line *line);
void tpu_setup_set_aside(struct tpu_setup_plan *plan, const struct tpu_slurm_setting *setting);

/* Our file that slurm.conf includes, or NULL. */
struct tpu_setup_file *tpu_setup_fragment(struct tpu_setup_plan *plan);
bool tpu_setup_in_fragment(const struct tpu_slurm_line *line);
/* The last setting of that key outside our fragment, or NULL. */
const struct tpu_slurm_setting *tpu_setup_theirs(const struct tpu_setup_plan *plan,
						 const char *key);

void tpu_setup_note(struct tpu_setup_plan *plan, const char *format, ...) TPU_PRINTF(2);
#define tpu_setup_refuse(plan, ...)                                                                \
	tpu_error_set((plan)->failure.code ? NULL : &(plan)->failure, TPU_BAD_INPUT, __VA_ARGS__)

/* Into the output. */
void tpu_setup_write(struct tpu_setup_plan *plan, const char *name, const char *text, mode_t mode);
/* Each changed file, with before/NAME and NAME.diff for one that exists. */
void tpu_setup_write_files(struct tpu_setup_plan *plan);
void tpu_setup_clear_files(struct tpu_setup_plan *plan);

/* On the site's own line if it has one, so that no key is given twice; else into the fragment. */
void tpu_setup_put(struct tpu_setup_plan *plan, struct tpu_text *fragment, const char *key,
		   const char *value);

/* Each edits the copies. */
void tpu_setup_turn_on(struct tpu_setup_plan *plan);
void tpu_setup_add_hosts(struct tpu_setup_plan *plan, struct tpu_setup_file *fragment);
void tpu_setup_turn_off(struct tpu_setup_plan *plan);

/* steps.c: fills in the steps for this Slurm, and writes the script that they run. */
void tpu_setup_write_steps(struct tpu_setup_plan *plan);
