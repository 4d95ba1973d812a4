/* The kinds of fabric. A new back end is a folder in lib/fabric, and one row here. */
#pragma once

/* ROW(identifier, NAME): Fabric=NAME chooses the back end tpu_NAME_backend. Add rows at the end. */
#define TPU_FABRIC_TABLE(ROW)                                                                      \
	ROW(COMPUTE, compute)                                                                      \
	ROW(GKE, gke)                                                                              \
	ROW(STATIC, static)                                                                        \
	ROW(EXEC, exec)

#define TPU_FABRIC_IDENTIFIER(identifier, name) TPU_FABRIC_##identifier,
enum tpu_fabric_kind {
	TPU_FABRIC_TABLE(TPU_FABRIC_IDENTIFIER) TPU_FABRIC_KINDS
};

extern const char *const tpu_fabric_names[TPU_FABRIC_KINDS];
