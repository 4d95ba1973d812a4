#include "tools/tpuslice/elastic/guardian.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/elastic/own_file.h"
#include "tools/tpuslice/elastic/slices.h"

#define MAX_TRIES 10
#define RETRY_MS 2000
/* Under cgroups, Slurm signals the processes of a job one by one. */
#define SIGNAL_SPREAD_NS 300000000

/* Returns once the head has gone. */
static void bear_witness(int lifeline)
{
	unsigned char byte;

	while (TEMP_FAILURE_RETRY(read(lifeline, &byte, 1)) == 1) {
		struct timespec patience = { .tv_nsec = SIGNAL_SPREAD_NS };
		sigset_t asked;

		sigemptyset(&asked);
		sigaddset(&asked, byte);
		byte = TEMP_FAILURE_RETRY(sigtimedwait(&asked, NULL, &patience)) > 0;
		send(lifeline, &byte, 1, MSG_NOSIGNAL);
	}
}

static _Noreturn void guard(int lifeline, struct tpu_tether tether, const char *const *files)
{
	struct tpu_error err;

	bear_witness(lifeline);
	for (; *files; files++)
		tpu_own_file_remove(*files, tether);
	for (int i = 0; i < MAX_TRIES; i++) {
		if (tpu_slices_cancel(tether, &err) == TPU_OK)
			_exit(EXIT_SUCCESS);
		tpu_sleep_ms(RETRY_MS);
	}
	tpu_error_prefix(&err, "the slices stay until job %u ends", tether.job_id);
	_exit((int)tpu_cli_fail(&err));
}

enum tpu_status tpu_guardian_start(struct tpu_guardian *guardian, struct tpu_tether tether,
				   const char *const *files, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return tpu_fail(err, TPU_IO, "cannot make a socket: %s", strerror(errno));
	pid = fork();
	if (pid < 0)
		status = tpu_fail(err, TPU_IO, "cannot start a process: %s", strerror(errno));
	if (pid > 0)
		*guardian = (struct tpu_guardian){ pid, ends[1] };
	else
		close(ends[1]);
	if (pid == 0)
		guard(ends[0], tether, files);
	close(ends[0]);
	return status;
}

bool tpu_guardian_got(const struct tpu_guardian *guardian, int signal)
{
	unsigned char byte = signal;

	return guardian->pid && send(guardian->lifeline, &byte, 1, MSG_NOSIGNAL) == 1 &&
	       TEMP_FAILURE_RETRY(read(guardian->lifeline, &byte, 1)) == 1 && byte;
}

void tpu_guardian_finish(struct tpu_guardian *guardian)
{
	if (!guardian->pid)
		return;
	close(guardian->lifeline);
	TEMP_FAILURE_RETRY(waitpid(guardian->pid, NULL, 0));
	guardian->pid = 0;
}
