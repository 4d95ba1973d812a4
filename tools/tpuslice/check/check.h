/* The parts of tpuslice check. Each looks at one subject, changes nothing, and reports. */
#pragma once

#include "lib/base/json.h"
#include "lib/client/controller.h"
#include "tools/tpuslice/check/site.h"

enum tpu_verdict {
	TPU_VERDICT_OK,
	TPU_VERDICT_SKIPPED,
	TPU_VERDICT_WARNING,
	TPU_VERDICT_ERROR,
	TPU_VERDICTS,
};

struct tpu_check {
	const char *config_path;
	bool is_candidate; /* the file was named with --config, and need not be in force */
	struct tpu_config *config;
	struct tpu_slurm_conf slurm_conf;
	bool on_controller;     /* StateSaveLocation is on this machine */
	uint32_t slurm_version; /* of the installed plugins; 0 if unknown */
	bool libslurm_unsafe;   /* it would end the process on finding a plugin missing or stale */
	struct tpu_controller controller; /* empty until slurmctld has answered */

	const char *subject;
	uint32_t n_found[TPU_VERDICTS];
	uint32_t n_of_subject;
	struct json_object *findings; /* NULL to print each as it comes */
};

void tpu_check_report(struct tpu_check *check, enum tpu_verdict verdict, const char *format, ...)
	TPU_PRINTF(3);

#define report_error(check, ...) tpu_check_report((check), TPU_VERDICT_ERROR, __VA_ARGS__)
#define report_warning(check, ...) tpu_check_report((check), TPU_VERDICT_WARNING, __VA_ARGS__)

/* Reports that the subject is fine, unless something else was reported of it. */
#define tpu_check_pass(check, ...)                                                                 \
	do {                                                                                       \
		if (!(check)->n_of_subject)                                                        \
			tpu_check_report((check), TPU_VERDICT_OK, __VA_ARGS__);                    \
	} while (0)

void tpu_check_report_advice(struct tpu_check *check, const struct tpu_site_advice *advice);

/* Hosts that have one problem, gathered to be reported in one line. Starts as { 0 }. */
struct tpu_check_hosts {
	const char **names; /* borrowed */
	size_t count;
};

void tpu_check_add_host(struct tpu_check *check, struct tpu_check_hosts *hosts, const char *name);

/* Reports "HOSTS: problem" if there are any, and clears them. */
void tpu_check_report_hosts(struct tpu_check *check, enum tpu_verdict verdict,
			    struct tpu_check_hosts *hosts, const char *problem);

/* "22.05.8", from a SLURM_VERSION_NUMBER. */
struct tpu_name tpu_check_version_name(uint32_t version);

/* slurm_conf.c */
void tpu_check_slurm_conf(struct tpu_check *check);

/* local.c: these read this machine's files. */
void tpu_check_timeouts(struct tpu_check *check);
void tpu_check_plugins(struct tpu_check *check);
void tpu_check_files(struct tpu_check *check);
void tpu_check_runtime(struct tpu_check *check);

/* live.c: these ask slurmctld, or read its state directory. */
void tpu_check_controller(struct tpu_check *check);
void tpu_check_nodes(struct tpu_check *check);
void tpu_check_watcher(struct tpu_check *check);

/* fabric.c */
void tpu_check_fabric(struct tpu_check *check);
