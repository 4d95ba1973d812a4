/* The lines of tpuslice.conf by which a site defines a generation that this release lacks. */
#pragma once

#include "lib/model/config/config.h"
#include "lib/model/config/settings.h"

/* Its first row is the key that marks such a line, if that has no Pod=. */
extern const struct tpu_settings tpu_generation_settings;

/* Adds the line's generation to config, and makes it known to this process. */
enum tpu_status tpu_generations_add(struct tpu_config *config, struct tpu_statement *statement,
				    struct tpu_error *err);

/* Refuses a site's generation that this process knows only from some other file. */
enum tpu_status tpu_generations_check(const struct tpu_config *config,
				      const struct tpu_generation *generation,
				      struct tpu_error *err);

/*
 * For a program that reads requests or records without a configuration. From a bad file it learns
 * those above the mistake, and leaves that for others to report.
 */
void tpu_generations_learn(void);
