/* The shell commands that start each part of Pathways, and the client's environment. */
#pragma once

#include "lib/base/text.h"
#include "lib/model/config/config.h"

enum tpu_pathways_part {
	TPU_PATHWAYS_MANAGER,
	TPU_PATHWAYS_PROXY,
	TPU_PATHWAYS_WORKER,
	TPU_PATHWAYS_SIDECAR,
};

#define TPU_PATHWAYS_PARTS (TPU_PATHWAYS_SIDECAR + 1)
#define TPU_PATHWAYS_CLIENT_VARIABLES 3

struct tpu_pathways {
	const char *launcher;   /* shell words, in which %i stands for the image */
	const char *flag_names; /* "OLD=NEW,..."; may be NULL */
	const char *server_image;
	const char *proxy_image;
	const char *sidecar_image; /* NULL for no sidecar */
	const char *scratch;
	uint32_t ports[TPU_PATHWAYS_PARTS];
	const char *extra_flags[TPU_PATHWAYS_PARTS]; /* shell words, or NULL */
	uint32_t max_slices;
	/* The rest is known only in the head. */
	const char *head;
	const struct tpu_generation *generation;
	struct tpu_shape shape;
	uint32_t chips_per_host;
};

struct tpu_pathways_variable {
	const char *name;
	char value[300];
};

/* Takes from the site what the user left open, and checks the whole. It borrows from config. */
enum tpu_status tpu_pathways_settle(struct tpu_pathways *pathways, const struct tpu_config *config,
				    struct tpu_error *err);

/* "tpuv5:4x4x4". Fails for a generation that Pathways lacks. */
enum tpu_status tpu_pathways_instance_type(const struct tpu_pathways *pathways,
					   struct tpu_name *type, struct tpu_error *err);

/* Each gives a script for /bin/sh, which the caller frees. */
char *tpu_pathways_manager(const struct tpu_pathways *pathways, const char *instance_type);
char *tpu_pathways_proxy(const struct tpu_pathways *pathways);
/* For every host of a slice: the worker, started again whenever it ends, and its sidecar. */
char *tpu_pathways_worker(const struct tpu_pathways *pathways);

void tpu_pathways_client(const struct tpu_pathways *pathways,
			 struct tpu_pathways_variable variables[TPU_PATHWAYS_CLIENT_VARIABLES]);
