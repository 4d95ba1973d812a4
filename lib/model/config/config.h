/* tpuslice.conf: settings and inventory. Every error names the file, the line and the cause. */
#pragma once

#include "lib/model/inventory/hostlist.h"
#include "lib/model/inventory/inventory.h"
#include "lib/model/request/request.h"

/* Under StateSaveLocation: the state directory, and in it the configuration in force. */
#define TPU_STATE_DIRECTORY "tpuslice"
#define TPU_CONFIG_NAME "tpuslice.conf"

#define TPU_CONFIG_MAX_BYTES (16 << 20) /* of all files together */
#define TPU_CONFIG_MAX_FILES 1024
#define TPU_CONFIG_MAX_DEPTH 8 /* of Include */

/* A string that is not set is NULL. */
struct tpu_config {
	struct tpu_inventory inventory;
	char *flattened;        /* all that was read, as one file that parses to an equal config */
	char *warnings;         /* a line for each setting that a later one replaced; "" for none */
	struct tpu_names files; /* the one that was loaded, and all that it includes */

	const struct tpu_generation *generations[TPU_MAX_SITE_GENERATIONS]; /* that it defines */
	uint32_t n_generations;

	enum tpu_fabric_kind fabric;
	char *fabric_program;
	char *static_health_program;
	char *compute_endpoint;
	char *compute_ca_file;
	uint32_t fabric_request_rate;
	char *fabric_proxy;
	char *project;
	char *zone;
	char *token_file;
	char *token_command;
	char *token_url;
	char *gke_endpoint;
	char *gke_service_account; /* a directory with token and ca.crt */
	uint32_t form_timeout_s;
	uint32_t deform_timeout_s;

	bool allow_plain_jobs; /* on TPU hosts */
	enum tpu_health_choice default_health;
	struct tpu_fallback default_fallback;
	uint32_t default_watchdog_s; /* 0 for none */
	uint32_t fallback_after_s;
	uint32_t max_recoveries;
	uint32_t progress_time_s;
	uint32_t checkpoint_time_s;
	uint32_t fault_grace_s;
	uint32_t spare_cubes;        /* per pod */
	uint32_t starvation_after_s; /* 0 for never */
	uint32_t slice_linger_s;

	uint32_t probe_interval_ms;
	uint32_t survey_interval_s;
	uint32_t maintenance_lead_s;
	uint32_t probation_s;
	uint32_t max_probation_s;
	uint32_t max_auto_drain; /* percent of a pod; 0 unless it is set */

	bool check_hosts;
	char *burn_in_program;
	char *notify_program;
	uint32_t event_retention_s;
	bool bind_tasks;
	bool trusted_network;
	uint32_t chip_release_timeout_s;
	char *sysfs_root; /* in these three, %n stands for the node's name */
	char *device_root;
	char *libtpu_lock_file;
	char *compilation_cache;

	char *pathways_launcher;
	char *pathways_server_image;
	char *pathways_proxy_image;
	char *pathways_scratch;
	char *pathways_flag_names;

	char *chain_prolog;
	char *chain_epilog;
	char *chain_prolog_slurmctld;
	char *chain_epilog_slurmctld;
	char *chain_health_check;
};

/* $TPUSLICE_CONF, else beside slurm_conf_path. The caller frees it. */
char *tpu_config_path(const char *slurm_conf_path);

/* Whether slurmctld may send the file to configless nodes: it lies beside that one, open to all. */
bool tpu_config_file_travels(const char *path, const char *slurm_conf_path);

/*
 * Refuses files that an ordinary user can change. TPU_NOT_FOUND only if path itself is missing.
 * *config is NULL after any error.
 */
enum tpu_status tpu_config_load(const char *path, struct tpu_config **config,
				struct tpu_error *err);

/* The same with an empty inventory, which at full size would take most of the time. */
enum tpu_status tpu_config_load_settings(const char *path, struct tpu_config **config,
					 struct tpu_error *err);

/* For text that is in no file; name stands for it in errors, and Include is refused. */
enum tpu_status tpu_config_parse(const char *name, const char *text, struct tpu_config **config,
				 struct tpu_error *err);

void tpu_config_destroy(struct tpu_config *config);
