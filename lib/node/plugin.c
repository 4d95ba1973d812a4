#include "lib/node/plugin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/text.h"

static char *search_path(const struct tpu_slurm_conf *conf)
{
	const char *written = tpu_slurm_conf_get(conf, "PluginDir", NULL);
	char *library = written ? NULL : tpu_slurm_library_directory();
	/* Slurm's default, then Debian's. */
	char *directories = library ? tpu_format("%sslurm:%sslurm-wlm", library, library) : NULL;

	free(library);
	return written ? tpu_strdup(written) : directories;
}

enum tpu_status tpu_plugin_find(const struct tpu_slurm_conf *conf, const char *name, char **path,
				struct tpu_error *err)
{
	char *directories = *name == '/' ? tpu_strdup("") : search_path(conf);
	enum tpu_status status = TPU_NOT_FOUND;

	*path = NULL;
	if (!directories)
		return tpu_fail(err, TPU_IO,
				"cannot tell where Slurm's plugins are; set PluginDir");
	for (char *rest = directories; rest && status == TPU_NOT_FOUND;) {
		*path = tpu_format("%s%s%s", strsep(&rest, ":"), *name == '/' ? "" : "/", name);
		if (access(*path, F_OK) == 0) {
			status = TPU_OK;
		} else {
			free(*path);
			*path = NULL;
		}
	}
	free(directories);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, status, "%s is not %s", name,
				*name == '/' ? "there" : "in Slurm's PluginDir");
	return status;
}

enum tpu_status tpu_spank_find(const struct tpu_slurm_conf *conf, char **path,
			       struct tpu_error *err)
{
	char *listed;
	enum tpu_status status = tpu_plugstack_find(conf, TPU_SPANK_PLUGIN, &listed, err);

	*path = NULL;
	if (status == TPU_OK)
		status = tpu_plugin_find(conf, listed, path, err);
	free(listed);
	return status;
}
