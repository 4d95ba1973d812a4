#include "tools/tpuslice/elastic/child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"

#define EXIT_NOT_RUN 127
#define EXIT_SIGNALLED 128
#define EXIT_CHECK_MS 50

enum tpu_status tpu_child_start(struct tpu_child *child, char *const *argv, int orphan_signal,
				struct tpu_error *err)
{
	pid_t parent = getpid();
	pid_t pid = fork();
	sigset_t blocked;

	if (pid < 0)
		return tpu_fail(err, TPU_IO, "cannot start %s: %s", child->name, strerror(errno));
	if (pid > 0) {
		child->pid = pid;
		return TPU_OK;
	}
	sigemptyset(&blocked);
	if (child->is_shielded) {
		sigaddset(&blocked, SIGTERM);
		signal(SIGHUP, SIG_DFL);
		setpgid(0, 0);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	prctl(PR_SET_PDEATHSIG, orphan_signal);
	for (size_t i = 0; child->variables && i < child->variables->count; i++)
		setenv(child->variables->items[i].name, child->variables->items[i].value, 1);
	if (getppid() == parent) {
		execvp(argv[0], argv);
		fprintf(stderr, "tpuslice: cannot run %s: %s\n", argv[0], strerror(errno));
	}
	_exit(EXIT_NOT_RUN);
}

bool tpu_child_runs(struct tpu_child *child)
{
	int status = 0;

	if (!child->pid)
		return false;
	if (waitpid(child->pid, &status, WNOHANG) == 0)
		return true;
	child->pid = 0;
	child->exit_status =
		WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return false;
}

void tpu_child_await(struct tpu_child *child, uint32_t grace_s)
{
	int64_t deadline_ms = tpu_now_ms() + (int64_t)grace_s * 1000;

	while (tpu_child_runs(child)) {
		if (tpu_now_ms() > deadline_ms)
			kill(child->pid, SIGKILL);
		tpu_sleep_ms(EXIT_CHECK_MS);
	}
}

void tpu_child_stop(struct tpu_child *child, uint32_t grace_s)
{
	if (tpu_child_runs(child))
		kill(child->is_shielded ? -child->pid : child->pid,
		     child->is_shielded ? SIGHUP : SIGTERM);
	tpu_child_await(child, grace_s);
}
