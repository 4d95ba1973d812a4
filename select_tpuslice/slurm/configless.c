#include "select_tpuslice/slurm/configless.h"

#include "select_tpuslice/slurm/slurm.h"
#include "src/common/fetch_config.h"

static void free_map(void *item)
{
	conf_includes_map_t *map = item;

	xfree(map->conf_file);
	FREE_NULL_LIST(map->include_list);
	xfree(map);
}

void tpu_slurm_send_with_conf(const char *name)
{
	conf_includes_map_t *map;

	if (!xstrcasestr(slurm_conf.slurmctld_params, "enable_configless"))
		return;
	if (!conf_includes_list)
		conf_includes_list = list_create(free_map);
	map = list_find_first(conf_includes_list, find_map_conf_file, "slurm.conf");
	if (!map) {
		map = xmalloc(sizeof(*map));
		map->conf_file = xstrdup("slurm.conf");
		map->include_list = list_create(xfree_ptr);
		list_append(conf_includes_list, map);
	}
	if (!list_find_first(map->include_list, slurm_find_char_exact_in_list, (char *)name))
		list_append(map->include_list, xstrdup(name));
}
