/* Finds the job's processes on this host, and runs programs. */
#include <dirent.h>
#include <envz.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/model/record/watchdog.h"
#include "tools/watchdog/watchdog.h"

#define MAX_ENVIRONMENT_BYTES (8 << 20)
#define MAX_OUTPUT_BYTES (256 << 20)
/* srun takes its step with it on SIGTERM, and leaves it behind on SIGKILL. */
#define TERM_GRACE_MS 3000
#define POLL_MS 200

const char *tpu_process_variable(const struct tpu_process *process, const char *name)
{
	return process->environment
		       ? envz_get(process->environment, process->environment_length, name)
		       : NULL;
}

static bool is_watchdog(int directory)
{
	struct stat theirs, ours;

	return fstatat(directory, "exe", &theirs, 0) == 0 && stat("/proc/self/exe", &ours) == 0 &&
	       theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static bool belongs(int directory, const char *heartbeat, struct tpu_process *process)
{
	char path[sizeof("/proc/4294967295/environ")];
	const char *named;
	struct stat owner;

	if (fstat(directory, &owner) != 0 || owner.st_uid != geteuid())
		return false;
	snprintf(path, sizeof(path), "/proc/%d/environ", process->pid);
	tpu_file_read(path, MAX_ENVIRONMENT_BYTES, &process->environment,
		      &process->environment_length, NULL);
	named = tpu_process_variable(process, TPU_HEARTBEAT_VARIABLE);
	process->is_marked = named && strcmp(named, heartbeat) == 0;
	return (process->is_marked || getpgid(process->pid) == getpgrp()) &&
	       !is_watchdog(directory);
}

size_t tpu_processes_visit(const char *heartbeat,
			   void (*visit)(const struct tpu_process *process, void *context),
			   void *context)
{
	DIR *all = opendir("/proc");
	struct dirent *entry;
	size_t count = 0;

	while (all && (entry = readdir(all))) {
		struct tpu_process process = { .pid = (pid_t)strtol(entry->d_name, NULL, 10) };
		int directory = process.pid > 0
					? openat(dirfd(all), entry->d_name, O_PATH | O_CLOEXEC)
					: -1;

		if (directory < 0)
			continue;
		if (belongs(directory, heartbeat, &process)) {
			count++;
			visit(&process, context);
		}
		free(process.environment);
		close(directory);
	}
	if (all)
		closedir(all);
	return count;
}

/* In a group of its own, so that it is not taken for one of the job's. */
static _Noreturn void become(char *const *argv, char *const *environment, int output,
			     bool with_errors)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(output, STDOUT_FILENO);
	if (with_errors)
		dup2(output, STDERR_FILENO);
	execve(argv[0], argv, environment);
	_exit(EXIT_FAILURE);
}

/* False if the time ran out first. */
static bool read_to_end(int input, int64_t deadline_ms, struct tpu_text *output)
{
	char bytes[16384];
	ssize_t n_bytes = 1;

	while (n_bytes > 0 && output->length < MAX_OUTPUT_BYTES && tpu_now_ms() < deadline_ms) {
		if (poll(&(struct pollfd){ .fd = input, .events = POLLIN }, 1, POLL_MS) <= 0)
			continue;
		n_bytes = read(input, bytes, sizeof(bytes));
		if (n_bytes > 0)
			tpu_text_append(output, bytes, n_bytes);
	}
	return n_bytes == 0;
}

bool tpu_program_read(char *const *argv, char *const *environment, bool with_errors,
		      int64_t timeout_ms, struct tpu_text *output)
{
	int ends[2], status = EXIT_FAILURE;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	pid = fork();
	if (pid == 0)
		become(argv, environment, ends[1], with_errors);
	close(ends[1]);
	if (pid > 0 && !read_to_end(ends[0], tpu_now_ms() + timeout_ms, output)) {
		kill(pid, SIGTERM);
		read_to_end(ends[0], tpu_now_ms() + TERM_GRACE_MS, output);
		kill(pid, SIGKILL);
	}
	close(ends[0]);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return status == 0;
}
