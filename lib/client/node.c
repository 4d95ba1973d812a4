#include "lib/client/node.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/controller.h"
#include "lib/client/rpc.h"

#define POWER_SAVING (NODE_STATE_POWERING_DOWN | NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_UP)

static void copy_node(const node_info_t *info, struct tpu_node *node)
{
	uint32_t base = info->node_state & NODE_STATE_BASE;

	*node = (struct tpu_node){
		.name = tpu_rpc_copy(info->name),
		.address = tpu_rpc_copy(info->node_addr),
		.allocated = base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED,
		.completing = info->node_state & NODE_STATE_COMPLETING,
		.down = base == NODE_STATE_DOWN,
		.drained = info->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL),
		.not_responding = info->node_state & NODE_STATE_NO_RESPOND,
		.invalid = info->node_state & NODE_STATE_INVALID_REG,
		.reserved = info->node_state & NODE_STATE_RES,
		.rebooting =
			info->node_state & (NODE_STATE_REBOOT_REQUESTED | NODE_STATE_REBOOT_ISSUED),
		.powered_down = info->node_state & NODE_STATE_POWERED_DOWN,
		.dormant = base == NODE_STATE_FUTURE || (info->node_state & POWER_SAVING),
		.reason = tpu_rpc_copy(info->reason),
		.reason_time = info->reason_time,
		.reason_user = info->reason_uid,
		.slurmd_start_time = info->slurmd_start_time,
		.features = tpu_rpc_copy(info->features),
		.extra = tpu_rpc_copy(info->extra),
		.record = tpu_node_record_read(info->extra),
	};
	node->usable = !node->down && !node->drained && !node->not_responding &&
		       base != NODE_STATE_FUTURE && !node->invalid;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct tpu_node *)left)->name,
		      ((const struct tpu_node *)right)->name);
}

/* name is NULL for all. If none has changed since that time, update_time stays 0. */
static enum tpu_status load(const char *name, time_t since, struct tpu_nodes *nodes,
			    struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	node_info_msg_t *all = NULL;
	int result, n_tries = 0;

	*nodes = (struct tpu_nodes){ 0 };
	if (status != TPU_OK)
		return status;
	do
		result = name ? slurm_load_node_single(&all, (char *)name, SHOW_ALL)
			      : tpu_rpc_unless_unchanged(
					slurm_load_node(since, &all, SHOW_ALL | SHOW_LOCAL));
	while (tpu_rpc_was_cut_off(result, &n_tries));
	status = tpu_rpc_status(result, err, "read %s%s", name ? "node " : "the nodes",
				name ? name : "");
	if (status == TPU_IO && errno == ESLURM_ACCESS_DENIED)
		return tpu_fail(err, TPU_CONFLICT,
				"PrivateData=nodes shows the hosts to operators only");
	if (status != TPU_OK || !all)
		return status;
	nodes->update_time = all->last_update;
	nodes->items = tpu_alloc(all->record_count, sizeof(*nodes->items));
	nodes->count = 0;
	/* Hidden nodes and unused places of the node table come without a name. */
	for (uint32_t i = 0; i < all->record_count; i++)
		if (all->node_array[i].name)
			copy_node(&all->node_array[i], &nodes->items[nodes->count++]);
	compat_free_nodes(all);
	qsort(nodes->items, nodes->count, sizeof(*nodes->items), compare_names);
	return TPU_OK;
}

enum tpu_status tpu_nodes_load(struct tpu_nodes *nodes, struct tpu_error *err)
{
	return load(NULL, 0, nodes, err);
}

enum tpu_status tpu_nodes_refresh(struct tpu_nodes *nodes, bool *changed, struct tpu_error *err)
{
	struct tpu_nodes fresh;
	enum tpu_status status = load(NULL, nodes->update_time, &fresh, err);

	*changed = fresh.update_time;
	if (*changed) {
		tpu_nodes_clear(nodes);
		*nodes = fresh;
	}
	return status;
}

enum tpu_status tpu_nodes_load_one(const char *name, struct tpu_nodes *nodes, struct tpu_error *err)
{
	enum tpu_status status = load(name, 0, nodes, err);

	if (status != TPU_OK || nodes->count == 1)
		return status;
	tpu_nodes_clear(nodes);
	return tpu_fail(err, TPU_NOT_FOUND, "Slurm has no node %s", name);
}

char *tpu_node_configured_address(const char *name)
{
	char *configured = slurm_conf_get_address(name);
	char *address = tpu_strdup(configured ? configured : name);

	slurm_xfree((void **)&configured);
	return address;
}

char *tpu_node_address(const char *name)
{
	struct tpu_nodes nodes;
	enum tpu_status status = tpu_nodes_load_one(name, &nodes, NULL);
	char *address;

	if (status == TPU_CONFLICT)
		return tpu_node_configured_address(name);
	address =
		tpu_strdup(status == TPU_OK && *nodes.items->address ? nodes.items->address : name);
	tpu_nodes_clear(&nodes);
	return address;
}

const struct tpu_node *tpu_nodes_find(const struct tpu_nodes *nodes, const char *name)
{
	struct tpu_node key = { .name = (char *)name };

	if (!nodes->count)
		return NULL;
	return bsearch(&key, nodes->items, nodes->count, sizeof(key), compare_names);
}

void tpu_nodes_clear(struct tpu_nodes *nodes)
{
	for (size_t i = 0; i < nodes->count; i++) {
		free(nodes->items[i].name);
		free(nodes->items[i].address);
		free(nodes->items[i].reason);
		free(nodes->items[i].extra);
		free(nodes->items[i].features);
	}
	free(nodes->items);
	*nodes = (struct tpu_nodes){ 0 };
}

static enum tpu_status update(const char *verb, const char *hosts, uint32_t state,
			      const char *reason, const char *extra, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	update_node_msg_t message;

	if (status != TPU_OK)
		return status;
	slurm_init_update_node_msg(&message);
	message.node_names = (char *)hosts;
	message.node_state = state;
	message.reason = (char *)reason;
	message.extra = (char *)extra;
	return tpu_rpc_status(slurm_update_node(&message), err, "%s %s", verb, hosts);
}

enum tpu_status tpu_nodes_drain(const char *hosts, const char *reason, struct tpu_error *err)
{
	return update("drain", hosts, NODE_STATE_DRAIN, reason, NULL, err);
}

enum tpu_status tpu_nodes_set_down(const char *hosts, const char *reason, struct tpu_error *err)
{
	enum tpu_status status = tpu_nodes_drain(hosts, reason, err);

	return status == TPU_OK ? update("set down", hosts, NODE_STATE_DOWN, reason, NULL, err)
				: status;
}

enum tpu_status tpu_nodes_resume(const char *hosts, struct tpu_error *err)
{
	return update("resume", hosts, NODE_RESUME, NULL, NULL, err);
}

enum tpu_status tpu_nodes_call(const char *hosts, struct tpu_error *err)
{
	return update("undrain", hosts, NODE_STATE_UNDRAIN, NULL, NULL, err);
}

enum tpu_status tpu_nodes_set_extra(const char *hosts, const char *extra, struct tpu_error *err)
{
	return update("set Extra of", hosts, NO_VAL, NULL, extra, err);
}
