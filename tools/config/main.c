/*
 * tpuslice-config SLURM_CONF STATE_SAVE_LOCATION, which slurmctld runs when it starts or is
 * reconfigured. Prints the digest of tpuslice.conf, and keeps a copy as the one in force. If the
 * file is bad, "problem" says why and the digest is that of the copy, if there is one. "files"
 * are those to send to configless nodes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/model/config/digest.h"
#include "lib/model/config/trust.h"

static enum tpu_status keep_as_last_good(const struct tpu_config *config, const char *directory,
					 const char *path, struct tpu_error *err)
{
	char *kept = NULL;
	/* Unchanged is the usual case, and needs no room on the disk. */
	bool unchanged =
		tpu_trust_file(path, NULL) == TPU_OK &&
		tpu_file_read(path, strlen(config->flattened), &kept, NULL, NULL) == TPU_OK &&
		strcmp(kept, config->flattened) == 0;

	free(kept);
	if (unchanged)
		return TPU_OK;
	if (tpu_directory_make(directory, 0755, err) != TPU_OK)
		return err->code;
	return tpu_file_replace(path, config->flattened, 0644, err);
}

static void list_files(const struct tpu_config *config, const char *slurm_conf,
		       struct json_object *names)
{
	for (size_t i = 0; i < config->files.count; i++)
		if (tpu_config_file_travels(config->files.items[i], slurm_conf))
			tpu_json_push(names,
				      json_object_new_string(basename(config->files.items[i])));
}

static void describe(const char *slurm_conf, const char *state, struct json_object *digest)
{
	char *path = tpu_config_path(slurm_conf);
	char *directory = tpu_format("%s/" TPU_STATE_DIRECTORY, state);
	char *last_good = tpu_format("%s/" TPU_CONFIG_NAME, directory);
	struct tpu_config *config;
	struct tpu_error err;

	tpu_trust_as_slurmctld(slurm_conf);
	if (tpu_config_load(path, &config, &err) != TPU_OK) {
		tpu_json_set_string(digest, "problem", err.text);
		tpu_config_load(last_good, &config, NULL);
	} else {
		list_files(config, slurm_conf, tpu_json_add_array(digest, "files"));
		if (keep_as_last_good(config, directory, last_good, &err) != TPU_OK)
			tpu_json_set_string(digest, "unsaved", err.text);
	}
	if (config)
		tpu_digest_write(tpu_json_add_object(digest, "config"), config);
	tpu_config_destroy(config);
	free(path);
	free(directory);
	free(last_good);
}

int main(int argc, char **argv)
{
	struct json_object *digest = json_object_new_object();
	bool printed = false;

	if (argc == 3) {
		describe(argv[1], argv[2], digest);
		printed = puts(tpu_json_text(digest)) >= 0 && fflush(stdout) == 0;
	} else {
		fprintf(stderr, "Usage: tpuslice-config SLURM_CONF STATE_SAVE_LOCATION\n");
	}
	json_object_put(digest);
	return printed ? EXIT_SUCCESS : EXIT_FAILURE;
}
