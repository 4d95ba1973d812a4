#include "lib/base/process.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t tpu_process_detach(void)
{
	pid_t pid = fork();
	int status = EXIT_FAILURE;

	/* daemon's own parent ends before its child has left the group, so the group is left first.
	 */
	if (pid == 0 && (setsid() < 0 || daemon(1, 0) != 0))
		_exit(EXIT_FAILURE);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return pid > 0 && status != 0 ? -1 : pid;
}
