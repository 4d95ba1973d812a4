/* Breaking and mending hardware, and what follows for partitions and the slices on them. */
#pragma once

#include "tools/sandbox/emulator/model/world.h"

/* NULL for an unknown name. */
const struct condition *condition_named(const char *name);

/* The API shows a notice at once, and all else after the world's lag. */
void host_set_condition(struct host *host, const struct condition *condition,
			double notice_seconds);
/* Gives the host a new VM, which breaks any slice that the old one was part of. */
bool host_replace_instance(struct host *host, const char *instance, struct refusal *refusal);
bool host_has_instance(const struct host *host);
bool host_is_running(const struct host *host);
/* When its next maintenance starts; 0 if none is planned. */
double host_maintenance_time(const struct host *host);
void cube_set_degraded(struct cube *cube, bool degraded);

/* The first host on which a slice of this partition would fail, or NULL. */
const struct host *partition_culprit(const struct partition *partition, bool already_formed);
/* False, with the reason, if a VM of the partition does not exist. */
bool partition_is_complete(const struct partition *partition, struct refusal *refusal);
/* In truth, whatever the API shows so far. */
bool partition_is_broken(const struct partition *partition);
bool partition_is_running(const struct partition *partition);
/* HEALTHY, DEGRADED or UNHEALTHY. */
const char *partition_health(const struct partition *partition);
/* The one-host partition; its ancestors are the others that contain the host. */
struct partition *host_partition(const struct host *host);
