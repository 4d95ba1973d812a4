#include "tools/tpuslice/check/site.h"

#include <slurm/slurm_version.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/check/switches.h"

#define SRUN_WAIT_IS_BOUNDED (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 2, 0))
/* Earlier, cons_tres itself gives SelectTypeParameters its default, under any name. */
#define DEFAULT_GOES_BY_NAME (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 5, 0))

static const char *setting(const struct tpu_slurm_conf *conf, const char *key)
{
	return tpu_slurm_conf_get(conf, key, "");
}

bool tpu_site_is_configless(const struct tpu_slurm_conf *conf)
{
	return tpu_slurm_list_has(setting(conf, "SlurmctldParameters"), "enable_configless");
}

const char *tpu_site_needs_long_name(const struct tpu_slurm_conf *conf)
{
	if (*setting(conf, "MaxNodeCount"))
		return "MaxNodeCount";
	if (tpu_slurm_list_has(setting(conf, "TaskPluginParam"), "SlurmdSpecOverride"))
		return "SlurmdSpecOverride";
	if (DEFAULT_GOES_BY_NAME && !*setting(conf, "SelectTypeParameters"))
		return "no SelectTypeParameters";
	return NULL;
}

char *tpu_site_submit_plugins(const char *list)
{
	/* Those of Slurm's own that neither limit a node count nor write AdminComment. */
	static const char indifferent[] =
		"all_partitions,defaults,logging,partition,pbs,require_timelimit,throttle";
	struct tpu_text others = { 0 };
	char *copy = tpu_strdup(list);
	bool has_filter = false;
	char *result;

	for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
		name = basename(name);
		if (!*name || tpu_slurm_list_has("tpuslice,tpuslice_size", name) ||
		    tpu_slurm_list_has(tpu_text_peek(&others), name))
			continue;
		has_filter |= !tpu_slurm_list_has(indifferent, name);
		tpu_text_printf(&others, "%s,", name);
	}
	result = tpu_format("%s%stpuslice", has_filter ? "tpuslice_size," : "",
			    tpu_text_peek(&others));
	tpu_text_clear(&others);
	free(copy);
	return result;
}

static void visit_line(const char *hostlist, const struct tpu_inventory *inventory,
		       struct tpu_site_nodes nodes,
		       void (*visit)(const struct tpu_site_nodes *nodes, void *context),
		       void *context)
{
	struct tpu_names names;
	struct tpu_error err;
	uint32_t *hosts;

	if (tpu_hostlist_expand(hostlist, TPU_MAX_NODE_NAMES, &names, &err) != TPU_OK)
		return;
	nodes.hosts = hosts = tpu_alloc(names.count, sizeof(*hosts));
	for (size_t i = 0; i < names.count; i++) {
		uint32_t host = tpu_inventory_host(inventory, names.items[i]);

		if (host == TPU_NO_HOST)
			nodes.n_others++;
		else
			hosts[nodes.n_hosts++] = host;
	}
	if (nodes.n_hosts)
		visit(&nodes, context);
	free(hosts);
	tpu_names_clear(&names);
}

void tpu_site_for_each_nodes(const struct tpu_slurm_conf *conf,
			     const struct tpu_inventory *inventory,
			     void (*visit)(const struct tpu_site_nodes *nodes, void *context),
			     void *context)
{
	char *default_gres = tpu_strdup("");

	for (size_t i = 0; i < conf->n_lines; i++) {
		char *hostlist = tpu_slurm_line_get(conf->lines[i].text, "NodeName");
		char *gres = tpu_slurm_line_get(conf->lines[i].text, "Gres");

		if (hostlist && strcasecmp(hostlist, "DEFAULT") != 0) {
			visit_line(hostlist, inventory,
				   (struct tpu_site_nodes){ .line = &conf->lines[i],
							    .gres = gres ? gres : default_gres },
				   visit, context);
		} else if (hostlist && gres) {
			free(default_gres);
			default_gres = tpu_strdup(gres);
		}
		free(hostlist);
		free(gres);
	}
	free(default_gres);
}

TPU_PRINTF(3)
static void advise(struct tpu_site_advice *advice, bool breaks, const char *format, ...)
{
	va_list args;

	if (advice->count == TPU_MAX_ADVICE)
		return;
	advice->items[advice->count].breaks = breaks;
	va_start(args, format);
	vsnprintf(advice->items[advice->count++].text, TPU_ERROR_MAX, format, args);
	va_end(args);
}

static void note_missing_chips(const struct tpu_site_nodes *nodes, void *first)
{
	const struct tpu_slurm_line **line = first;

	if (!*line && !tpu_slurm_list_has(nodes->gres, TPU_CHIP_GRES))
		*line = nodes->line;
}

static void advise_on_chips(struct tpu_site_advice *advice, const struct tpu_slurm_conf *conf,
			    const struct tpu_inventory *inventory)
{
	const struct tpu_slurm_line *line = NULL;

	if (!tpu_slurm_list_has(setting(conf, "AccountingStorageTRES"), "gres/" TPU_CHIP_GRES))
		return;
	if (!tpu_slurm_list_has(setting(conf, "GresTypes"), TPU_CHIP_GRES))
		advise(advice, true,
		       "AccountingStorageTRES has gres/" TPU_CHIP_GRES ", so every TPU "
		       "job asks for it; add " TPU_CHIP_GRES " to GresTypes");
	tpu_site_for_each_nodes(conf, inventory, note_missing_chips, &line);
	if (line)
		advise(advice, true,
		       "%s:%u: every TPU job asks for gres/" TPU_CHIP_GRES ", which these "
		       "hosts lack; add Gres=" TPU_CHIP_GRES ":4",
		       line->file, line->first);
}

static bool consumes_cpus(const char *parameters)
{
	return strcasestr(parameters, "CR_CPU") || strcasestr(parameters, "CR_Socket") ||
	       tpu_slurm_list_has(parameters, "CR_Core") ||
	       tpu_slurm_list_has(parameters, "CR_Core_Memory");
}

const char *tpu_site_safer_patch(uint32_t version)
{
	uint32_t patch = SLURM_VERSION_MICRO(version);

	if (version - patch == SLURM_VERSION_NUM(25, 5, 0) && (patch < 7 || patch == 8))
		return "25.05.7";
	if (version - patch == SLURM_VERSION_NUM(25, 11, 0) && patch < 7 && patch != 4)
		return "25.11.7";
	return NULL;
}

struct tpu_site_advice tpu_site_advise(const struct tpu_slurm_conf *conf,
				       const struct tpu_inventory *inventory)
{
	const char *parameters = setting(conf, "SelectTypeParameters");
	const char *prep = tpu_slurm_conf_get(conf, "PrEpPlugins", "script");
	const struct tpu_pod *split = tpu_slurm_list_has(setting(conf, "TopologyPlugin"), "tree")
					      ? tpu_switches_find_split_pod(conf, inventory)
					      : NULL;
	const char *safer_patch = tpu_site_safer_patch(SLURM_VERSION_NUMBER);
	struct tpu_site_advice advice = { 0 };

	if (safer_patch)
		advise(&advice, false,
		       "this patch release of Slurm has a bug that can crash slurmctld when it is "
		       "stopped or reconfigured while an epilog runs, and ours run for long; use "
		       "%s",
		       safer_patch);
	if (*parameters && !consumes_cpus(parameters))
		advise(&advice, true,
		       "select/cons_tres, which tpuslice wraps, does not start unless "
		       "SelectTypeParameters has CR_CPU, CR_Core or CR_Socket; add one");
	if (!tpu_slurm_list_has(prep, "script"))
		advise(&advice, true,
		       "under PrEpPlugins=%s no prolog runs, so no slice is formed; add "
		       "prep/script",
		       prep);
	if (strcmp(setting(conf, "JobRequeue"), "0") == 0)
		advise(&advice, false,
		       "under JobRequeue=0 a TPU job does not recover from a fault, and ends as "
		       "NODE_FAIL, unless it gives --requeue, --tpu-fallback or "
		       "--tpu-max-restarts");
	if (split)
		advise(&advice, false,
		       "under topology/tree Slurm refuses a slice whose hosts are not below one "
		       "switch; put all of pod %s below one in topology.conf",
		       split->name);
	advise_on_chips(&advice, conf, inventory);
	return advice;
}

static uint32_t number(const struct tpu_slurm_conf *conf, const char *key, uint32_t fallback)
{
	uint64_t value;

	return tpu_parse_number(setting(conf, key), UINT32_MAX, &value) ? (uint32_t)value
									: fallback;
}

static void advise_on_timeout(struct tpu_site_advice *advice, const struct tpu_slurm_conf *conf,
			      const char *own_key, const char *needed_key, uint32_t needed_s)
{
	const char *key = *setting(conf, own_key) ? own_key : "PrologEpilogTimeout";
	uint32_t limit_s = number(conf, key, UINT32_MAX);

	if (limit_s <= needed_s)
		advise(advice, true,
		       "%s=%u kills a script that %s allows %u s; raise the one or lower the other",
		       key, limit_s, needed_key, needed_s);
}

struct tpu_site_advice tpu_site_advise_on_timeouts(const struct tpu_slurm_conf *conf,
						   const struct tpu_config *config)
{
	uint32_t srun_wait_s =
		5 * (number(conf, "SuspendTimeout", 30) + number(conf, "ResumeTimeout", 60));
	struct tpu_site_advice advice = { 0 };

	advise_on_timeout(&advice, conf, "PrologTimeout", "FormTimeout", config->form_timeout_s);
	advise_on_timeout(&advice, conf, "EpilogTimeout", "DeformTimeout",
			  config->deform_timeout_s);
	if (SRUN_WAIT_IS_BOUNDED && srun_wait_s < config->form_timeout_s)
		advise(&advice, false,
		       "srun gives up after %u s, but FormTimeout is %u; it waits 5 times "
		       "SuspendTimeout plus ResumeTimeout, so raise ResumeTimeout",
		       srun_wait_s, config->form_timeout_s);
	return advice;
}
