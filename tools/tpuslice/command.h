/* The subcommands of tpuslice. Each gets its own name as argv[0] and returns the exit status. */
#pragma once

#include <stdbool.h>

enum tpu_exit {
	TPU_EXIT_OK = 0,
	TPU_EXIT_FAILED = 1,
	TPU_EXIT_USAGE = 2,
};

int tpu_command_status(int argc, char **argv);
int tpu_command_map(int argc, char **argv);
int tpu_command_shape(int argc, char **argv);
int tpu_command_why(int argc, char **argv);
int tpu_command_setup(int argc, char **argv);
int tpu_command_check(int argc, char **argv);
int tpu_command_selftest(int argc, char **argv);
int tpu_command_history(int argc, char **argv);
int tpu_command_move(int argc, char **argv);
int tpu_command_events(int argc, char **argv);
int tpu_command_report(int argc, char **argv);
int tpu_command_metrics(int argc, char **argv);
int tpu_command_drain(int argc, char **argv);
int tpu_command_resume(int argc, char **argv);
int tpu_command_report_fault(int argc, char **argv);
int tpu_command_watch(int argc, char **argv);
int tpu_command_discover(int argc, char **argv);
int tpu_command_simulate(int argc, char **argv);
int tpu_command_elastic(int argc, char **argv);
int tpu_command_pathways(int argc, char **argv);
int tpu_command_members(int argc, char **argv);

/* The half of `history` that is for a host or a cube. */
int tpu_print_host_history(const char *name, bool json);
