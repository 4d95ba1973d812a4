#include "lib/base/chain.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int tpu_chain_run(const char *path)
{
	char *const argv[] = { (char *)path, NULL };
	int status;
	pid_t pid;

	if (!path)
		return 0;
	if (posix_spawn(&pid, path, NULL, NULL, argv, environ) != 0 ||
	    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return 127;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
