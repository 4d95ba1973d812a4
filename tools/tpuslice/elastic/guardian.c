#include "tools/tpuslice/elastic/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/elastic/own_file.h"
#include "tools/tpuslice/elastic/slices.h"

#define MAX_TRIES 10
#define RETRY_MS 2000

static _Noreturn void guard(int lifeline, struct tpu_tether tether, const char *const *files)
{
	struct tpu_error err;
	char byte;

	while (read(lifeline, &byte, 1) < 0 && errno == EINTR)
		continue;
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

	if (pipe2(ends, O_CLOEXEC) != 0)
		return tpu_fail(err, TPU_IO, "cannot make a pipe: %s", strerror(errno));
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

void tpu_guardian_finish(struct tpu_guardian *guardian)
{
	if (!guardian->pid)
		return;
	close(guardian->lifeline);
	TEMP_FAILURE_RETRY(waitpid(guardian->pid, NULL, 0));
	guardian->pid = 0;
}
