/*
 * Messages to a head travel in the comment of one of its slices, so Slurm checks who sends them,
 * and they need no port or shared file.
 */
#pragma once

#include "tools/tpuslice/elastic/head.h"

/* tpuslice elastic resize JOB MIN-MAX */
int tpu_resize_command(int argc, char **argv);

/* Answers those, and the watcher's question whether it lives. */
enum tpu_status tpu_head_answer(struct tpu_head *head, const struct tpu_jobs *jobs,
				struct tpu_error *err);
