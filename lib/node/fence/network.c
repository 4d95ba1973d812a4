/* What a fence must know of the site's network. */
#include <ifaddrs.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/node.h"
#include "lib/model/config/config.h"
#include "lib/model/config/slurm_conf.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/node/fence/fence.h"

#define MAX_HOSTS (1 << 20)

/* Returns whether it is on loopback, which no fence needs to admit. */
static bool add_address(struct tpu_text *words, const struct sockaddr *address)
{
	char text[NI_MAXHOST];

	if (!address || getnameinfo(address, sizeof(struct sockaddr_in6), text, sizeof(text), NULL,
				    0, NI_NUMERICHOST))
		return false;
	if (tpu_starts_with(text, "127.") || strcmp(text, "::1") == 0)
		return true;
	tpu_text_printf(words, ",%.*s", (int)strcspn(text, "%"), text);
	return false;
}

static enum tpu_status add_host(struct tpu_text *words, const char *name, struct tpu_error *err)
{
	struct ifaddrs *interfaces = NULL;
	struct addrinfo *places;
	bool is_this_host = false;
	int problem =
		getaddrinfo(name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &places);

	if (problem)
		return tpu_fail(err, TPU_IO, "%s has no address: %s", name, gai_strerror(problem));
	for (const struct addrinfo *place = places; place; place = place->ai_next)
		is_this_host |= add_address(words, place->ai_addr);
	freeaddrinfo(places);
	/* Debian's /etc/hosts puts a host's own name on loopback, where no peer sees it. */
	if (!is_this_host)
		return TPU_OK;
	if (getifaddrs(&interfaces))
		return tpu_fail(err, TPU_IO, "cannot list the addresses of %s", name);
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
		add_address(words, each->ifa_addr);
	freeifaddrs(interfaces);
	return TPU_OK;
}

enum tpu_status tpu_fence_add_hosts(struct tpu_text *words, const char *hosts,
				    struct tpu_error *err)
{
	struct tpu_names names = { 0 };
	struct tpu_nodes nodes = { 0 };
	enum tpu_status status = tpu_hostlist_expand(hosts, MAX_HOSTS, &names, err);
	bool are_hidden;

	if (!status)
		status = names.count == 1 ? tpu_nodes_load_one(names.items[0], &nodes, err)
					  : tpu_nodes_load(&nodes, err);
	are_hidden = status == TPU_CONFLICT;
	if (are_hidden || status == TPU_NOT_FOUND)
		status = TPU_OK;
	for (size_t i = 0; i < names.count && !status; i++) {
		const struct tpu_node *node = tpu_nodes_find(&nodes, names.items[i]);
		char *address = are_hidden ? tpu_node_configured_address(names.items[i])
					   : tpu_strdup(node && *node->address ? node->address
									       : names.items[i]);

		status = add_host(words, address, err);
		free(address);
	}
	tpu_nodes_clear(&nodes);
	tpu_names_clear(&names);
	return status;
}

enum tpu_status tpu_network_is_trusted(bool *trusted, struct tpu_error *err)
{
	char *slurm_conf = tpu_slurm_conf_find();
	char *path = tpu_config_path(slurm_conf);
	struct tpu_config *config = NULL;
	enum tpu_status status = tpu_config_load_settings(path, &config, err);

	*trusted = !status && config->trusted_network;
	tpu_config_destroy(config);
	free(path);
	free(slurm_conf);
	return status;
}
