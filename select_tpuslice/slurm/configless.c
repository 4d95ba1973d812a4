#include "select_tpuslice/slurm/configless.h"

#include "select_tpuslice/slurm/slurm.h"
#include "src/common/fetch_config.h"

/* Kept for tpu_slurm_renew_sent_files. */
static list_t *sent;

static void free_map(void *item)
{
	conf_includes_map_t *map = item;

	xfree(map->conf_file);
	FREE_NULL_LIST(map->include_list);
	xfree(map);
}

static int add_file(void *name, void *unused)
{
	conf_includes_map_t *map;

	(void)unused;
	if (!conf_includes_list)
		conf_includes_list = list_create(free_map);
	map = list_find_first(conf_includes_list, find_map_conf_file, "slurm.conf");
	if (!map) {
		map = xmalloc(sizeof(*map));
		map->conf_file = xstrdup("slurm.conf");
		map->include_list = list_create(xfree_ptr);
		list_append(conf_includes_list, map);
	}
	if (!list_find_first(map->include_list, slurm_find_char_exact_in_list, name))
		list_append(map->include_list, xstrdup(name));
	return 0;
}

void tpu_slurm_send_with_conf(const char *name)
{
	if (!xstrcasestr(slurm_conf.slurmctld_params, "enable_configless"))
		return;
	add_file((char *)name, NULL);
	if (TPU_SLURM_SINCE(23, 11) && !sent)
		sent = list_create(xfree_ptr);
	if (sent)
		list_append(sent, xstrdup(name));
}

void tpu_slurm_renew_sent_files(void)
{
	if (!sent || !list_is_empty(conf_includes_list))
		return;
#if TPU_SLURM_SINCE(23, 11)
	/* Slurm would not look for slurm.conf's own includes once it has ours. */
	grab_include_directives();
#endif
	list_for_each(sent, add_file, NULL);
	FREE_NULL_LIST(sent);
}
