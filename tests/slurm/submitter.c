/*
 * Submits jobs through libslurm, as a client that skips SPANK would, and prints their ids. Each
 * line of input is "PARTITION NODES[-MOST] MINUTES [SEGMENT]". An argument, NAME=VALUE, is sent as
 * a SPANK job variable.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/compat.h"

static int submit(char *line, char **spank_variables, int n_spank_variables)
{
	static char *environment[] = { "PATH=/bin", NULL };
	submit_response_msg_t *response;
	job_desc_msg_t job;
	char *rest;

	slurm_init_job_desc_msg(&job);
	job.partition = strtok_r(line, " ", &rest);
	job.min_nodes = job.max_nodes = job.min_cpus = strtoul(rest, &rest, 10);
	if (*rest == '-')
		job.max_nodes = strtoul(rest + 1, &rest, 10);
	job.time_limit = strtoul(rest, &rest, 10);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 5, 0)
	if (strtoul(rest, NULL, 10))
		job.segment_size = strtoul(rest, NULL, 10);
#endif
	job.shared = JOB_SHARED_NONE;
	job.name = "submitted";
	job.script = "#!/bin/sh\n";
	job.std_out = "/dev/null";
	job.work_dir = "/";
	job.environment = environment;
	job.env_size = 1;
	job.user_id = getuid();
	job.group_id = getgid();
	job.spank_job_env = spank_variables;
	job.spank_job_env_size = n_spank_variables;
	if (slurm_submit_batch_job(&job, &response) != SLURM_SUCCESS) {
		slurm_perror("refused");
		return EXIT_FAILURE;
	}
	printf("%u\n", compat_job_id(response));
	slurm_free_submit_response_response_msg(response);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	char line[256];

	slurm_init(NULL);
	while (fgets(line, sizeof(line), stdin)) {
		if (submit(line, argv + 1, argc - 1) != EXIT_SUCCESS)
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
