/*
 * A fence is an nftables table of one job on one host. It lets only the job's hosts open a TCP
 * connection to the job's ports and, on the host itself, only its owner and root.
 *
 * A step asks for one through lists of words, with commas: numeric addresses, ports and ranges.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/text.h"

/* Hosts to admit from now on, and ports to fence unless something listens there already. */
#define TPU_FENCE_VARIABLE "SLURM_TPUSLICE_FENCE"
/* Ports without whose fence the step does not run. */
#define TPU_FENCE_PORTS_VARIABLE TPU_FENCE_VARIABLE "_PORTS"
/* The hosts of an elastic job, in place of those last given. */
#define TPU_FENCE_PEERS_VARIABLE TPU_FENCE_VARIABLE "_PEERS"
/* A number that keeps apart the fences of two heads in one job. */
#define TPU_FENCE_TAG_VARIABLE TPU_FENCE_VARIABLE "_TAG"
/* The answer to a step that gave peers, which a host without the plugin cannot give. */
#define TPU_FENCED_VARIABLE TPU_FENCE_VARIABLE "D"

/* A list that was not given is NULL. */
struct tpu_fence {
	uint32_t job_id;
	uint16_t tag;
	uid_t owner;
	const char *words;
	const char *ports;
	const char *peers;
};

/* For root. It trusts no list. One transaction makes the table or adds to it. */
enum tpu_status tpu_fence_set(const struct tpu_fence *fence, struct tpu_error *err);

/* For root. Removes the fences of ended_job, and of every job that no longer has this host. */
enum tpu_status tpu_fences_sweep(const char *host, uint32_t ended_job, struct tpu_error *err);

/* Whether a user may name these ports. */
enum tpu_status tpu_fence_check_ports(const char *ports, struct tpu_error *err);

/* Appends a comma and each address of each host of a host list. */
enum tpu_status tpu_fence_add_hosts(struct tpu_text *words, const char *hosts,
				    struct tpu_error *err);

/* Reads TrustedNetwork. If that fails, *trusted is false. */
enum tpu_status tpu_network_is_trusted(bool *trusted, struct tpu_error *err);
