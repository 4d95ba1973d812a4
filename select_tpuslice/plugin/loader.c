#include "select_tpuslice/plugin/hooks.h"

#include <dlfcn.h>
#include <limits.h>

#define LIBRARY "libtpuslice_controller.so"

static const char in_this_plugin;

const struct tpu_controller_hooks *tpu_controller_open(void)
{
	const struct tpu_controller_hooks *hooks = NULL;
	char path[PATH_MAX];
	const char *slash;
	void *library;
	Dl_info plugin;

	if (!dladdr(&in_this_plugin, &plugin) || !(slash = strrchr(plugin.dli_fname, '/'))) {
		error("tpuslice: cannot tell from which directory the plugin was loaded");
		return NULL;
	}
	snprintf(path, sizeof(path), "%.*s/" LIBRARY, (int)(slash - plugin.dli_fname),
		 plugin.dli_fname);
	/* Bound now, so that a missing symbol stops the start-up and not a running controller. */
	library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (library)
		hooks = dlsym(library, "tpu_controller_hooks");
	if (!hooks)
		error("tpuslice: cannot load %s: %s", path, dlerror());
	return hooks;
}
