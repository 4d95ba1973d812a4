#include "lib/fabric/discovery.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/base/text.h"

struct tpu_shape tpu_partition_shape(const struct tpu_generation *generation, unsigned level)
{
	static const struct tpu_shape shapes[][TPU_TREE_LEVELS] = {
		{ { 2, { 4, 8, 1 } }, { 2, { 4, 4, 1 } }, { 2, { 2, 4, 1 } }, { 2, { 2, 2, 1 } } },
		{ { 3, { 2, 4, 4 } }, { 3, { 2, 2, 4 } }, { 3, { 2, 2, 2 } }, { 3, { 2, 2, 1 } } },
	};

	return shapes[generation->n_axes == 3][level];
}

const struct tpu_generation *tpu_site_generation(const char *name)
{
	const struct tpu_generation *generation = tpu_generation_find(name);

	return generation && generation->like ? generation : NULL;
}

const struct tpu_generation *tpu_generation_of_machine(const char *machine_type)
{
	static const struct {
		const char *prefix;
		const char *generation;
	} families[] = {
		{ "tpu7x-", "tpu7x" }, { "ct6e-", "v6e" }, { "ct5p-", "v5p" },
		{ "ct5lp-", "v5e" },   { "ct4p-", "v4" },
	};
	char family[TPU_MAX_GENERATION_NAME + 2];

	for (size_t i = 0; i < TPU_COUNT(families); i++)
		if (tpu_starts_with(machine_type, families[i].prefix))
			return tpu_generation_find(families[i].generation);
	snprintf(family, sizeof(family), "%.*s", (int)strcspn(machine_type, "-"), machine_type);
	return tpu_site_generation(family);
}

bool tpu_discovery_covers(const struct tpu_discovery *discovery, enum tpu_fabric_kind kind,
			  const struct tpu_pod *pod)
{
	if (pod->fabric != kind || kind != TPU_FABRIC_COMPUTE)
		return pod->fabric == kind;
	return discovery->project && strcmp(pod->project, discovery->project) == 0 &&
	       discovery->zone && strcmp(pod->zone, discovery->zone) == 0;
}

void tpu_discovery_add(struct tpu_discovery *discovery, const struct tpu_found_host *host)
{
	tpu_array_reserve(&discovery->hosts, &discovery->capacity, discovery->n_hosts + 1);
	discovery->hosts[discovery->n_hosts++] = *host;
	if (discovery->progress)
		discovery->progress(discovery->n_hosts);
}

void tpu_discovery_clear(struct tpu_discovery *discovery)
{
	free(discovery->hosts);
	discovery->hosts = NULL;
	discovery->n_hosts = discovery->capacity = 0;
}
