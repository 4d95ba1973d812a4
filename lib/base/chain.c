#include "lib/base/chain.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/memory.h"

glob_t tpu_chain_list(const char *pattern)
{
	glob_t scripts = { 0 };

	if (pattern && glob(pattern, GLOB_NOCHECK, NULL, &scripts) != 0)
		tpu_out_of_memory();
	return scripts;
}

static int run_one(const char *path)
{
	char *const argv[] = { (char *)path, NULL };
	int status;
	pid_t pid;

	if (posix_spawn(&pid, path, NULL, NULL, argv, environ) != 0 ||
	    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return 127;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int tpu_chain_run(const char *pattern)
{
	glob_t scripts = tpu_chain_list(pattern);
	int exit_status = 0;

	for (size_t i = scripts.gl_pathc; i-- && !exit_status;)
		exit_status = run_one(scripts.gl_pathv[i]);
	globfree(&scripts);
	return exit_status;
}
