#include "lib/fabric/discovery.h"

#include <stdlib.h>

struct tpu_shape tpu_partition_shape(const struct tpu_generation *generation, unsigned level)
{
	static const struct tpu_shape shapes[][TPU_TREE_LEVELS] = {
		{ { 2, { 4, 8, 1 } }, { 2, { 4, 4, 1 } }, { 2, { 2, 4, 1 } }, { 2, { 2, 2, 1 } } },
		{ { 3, { 2, 4, 4 } }, { 3, { 2, 2, 4 } }, { 3, { 2, 2, 2 } }, { 3, { 2, 2, 1 } } },
	};

	return shapes[generation->n_axes == 3][level];
}

bool tpu_discovery_add(struct tpu_discovery *discovery, const struct tpu_found_host *host)
{
	if (discovery->n_hosts == discovery->capacity) {
		size_t capacity = 2 * discovery->capacity + TPU_CUBE_HOSTS;
		struct tpu_found_host *hosts =
			reallocarray(discovery->hosts, capacity, sizeof(*hosts));

		if (!hosts)
			return false;
		discovery->hosts = hosts;
		discovery->capacity = capacity;
	}
	discovery->hosts[discovery->n_hosts++] = *host;
	if (discovery->progress)
		discovery->progress(discovery->n_hosts);
	return true;
}

void tpu_discovery_clear(struct tpu_discovery *discovery)
{
	free(discovery->hosts);
	discovery->hosts = NULL;
	discovery->n_hosts = discovery->capacity = 0;
}
