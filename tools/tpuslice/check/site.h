/* What a site's slurm.conf means for tpuslice. Both check and setup say it. */
#pragma once

#include "lib/model/config/config.h"
#include "lib/model/config/slurm_conf.h"

#define TPU_FRAGMENT_NAME "tpuslice.slurm.conf"
#define TPU_LONG_SELECT_NAME "select/tpuslice_cons_tres"
#define TPU_CHIP_GRES "tpuchip"
#define TPU_MAX_ADVICE 16
#define TPU_MAX_NODE_NAMES (1 << 20) /* on one line */

struct tpu_site_advice {
	struct {
		bool breaks; /* no TPU job would run, or slurmctld would not start */
		char text[TPU_ERROR_MAX];
	} items[TPU_MAX_ADVICE];
	size_t count;
};

/* NULL, unless that SLURM_VERSION_NUMBER crashes as it stops: see docs/install.md. */
const char *tpu_site_safer_patch(uint32_t version);

/* Of the settings that tpuslice does not touch. */
struct tpu_site_advice tpu_site_advise(const struct tpu_slurm_conf *conf,
				       const struct tpu_inventory *inventory);

struct tpu_site_advice tpu_site_advise_on_timeouts(const struct tpu_slurm_conf *conf,
						   const struct tpu_config *config);

/* What makes Slurm look for "cons_tres" in SelectType, in words; NULL if nothing does. */
const char *tpu_site_needs_long_name(const struct tpu_slurm_conf *conf);

/* JobSubmitPlugins with the list's other plugins once each, and ours in place. The caller frees it.
 */
char *tpu_site_submit_plugins(const char *list);

bool tpu_site_is_configless(const struct tpu_slurm_conf *conf);

/* A NodeName line that names at least one TPU host. */
struct tpu_site_nodes {
	const struct tpu_slurm_line *line;
	const char *gres; /* its own or the default's; "" for none */
	const uint32_t *hosts;
	size_t n_hosts;
	size_t n_others;
};

void tpu_site_for_each_nodes(const struct tpu_slurm_conf *conf,
			     const struct tpu_inventory *inventory,
			     void (*visit)(const struct tpu_site_nodes *nodes, void *context),
			     void *context);
