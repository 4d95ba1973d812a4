/* Every key of tpuslice.conf, in one table for each kind of line. */
#pragma once

#include "lib/model/config/scanner.h"
#include "lib/model/config/value.h"
#include "lib/model/inventory/build.h"

struct tpu_settings {
	const char *place; /* for messages: "a Cube line" */
	const struct tpu_setting *rows;
	size_t n_rows;
};

/* Fills a struct tpu_config. */
extern const struct tpu_settings tpu_cluster_settings;

/* Each fills a struct tpu_entry. Its first row is the key that marks such a line. */
extern const struct tpu_settings tpu_entry_settings[TPU_ENTRY_KINDS];

/* By key, in any case. NULL if there is none. */
const struct tpu_setting *tpu_settings_find(const struct tpu_settings *settings, const char *key);

enum tpu_status tpu_settings_set_defaults(const struct tpu_settings *settings, void *target,
					  struct tpu_error *err);

/* Also rewrites each key in the table's spelling. */
enum tpu_status tpu_settings_apply(const struct tpu_settings *settings,
				   struct tpu_statement *statement, void *target,
				   struct tpu_error *err);

void tpu_settings_clear(const struct tpu_settings *settings, void *target);
