/* The options that tpuslice elastic and tpuslice pathways share. */
#pragma once

#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/elastic/roster.h"

#define TPU_RESTARTS_UNSET UINT32_MAX
#define TPU_DEFAULT_RESTARTS 5

/* A string that was not given is NULL. */
struct tpu_elastic_options {
	struct tpu_request request; /* of one slice */
	struct tpu_roster_limits limits;
	const char *job_name;
	const char *time;
	const char *account;
	const char *partition;
	const char *head_partition;
	const char *slice_options; /* shell words */
	const char *head_options;
	const char *members_file;
	const char *head_ports; /* to fence, as in "8000,9000-9007" */
	const char *slice_ports;
	const char *other_ports; /* likewise on both, where they are free; never NULL */
	uint32_t
		worker_port; /* the command starts only once the workers listen there; 0 for none */
	bool keeps_max;      /* a resize may not raise MAX above what it was at first */
	bool parsable;
	char **command; /* of the head; NULL for none */
	int argc;       /* the whole command line, from the subcommand's name on */
	char **argv;
};

/* Like tpu_cli_parse; the shared options come before those of usage. */
bool tpu_elastic_parse(int argc, char **argv, const struct tpu_cli_usage *usage,
		       struct tpu_elastic_options *options, enum tpu_exit *exit_status);
