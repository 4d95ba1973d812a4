/*
 * What ties the job of a slice to its head: the job's comment, "tpuslice-head=v1:JOB:RESTART:PID".
 * slurmctld cancels a job that has one when that attempt of the head's job is over.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tpu_tether {
	uint32_t job_id;
	uint32_t restart_count;
	uint32_t pid; /* tells two heads of one job apart */
};

struct tpu_tether_text {
	char text[64];
};

struct tpu_tether_text tpu_tether_format(struct tpu_tether tether);

/* comment is a user's text, or NULL. */
bool tpu_tether_parse(const char *comment, struct tpu_tether *tether);
