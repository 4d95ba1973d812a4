#include "spank_tpu/watchdog.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/model/record/watchdog.h"
#include "spank_tpu/handover.h"

static const char in_this_plugin;

/* Forks twice, or the task would have a child that it knows nothing of. The step's end kills it. */
static enum tpu_status launch(char *const *argv, struct tpu_error *err)
{
	int status = EXIT_FAILURE;
	pid_t pid = access(argv[0], X_OK) == 0 ? fork() : -1;

	if (pid < 0)
		return tpu_fail(err, TPU_IO, "cannot run %s: %s", argv[0], strerror(errno));
	if (pid == 0) {
		pid = fork();
		if (pid == 0)
			execv(argv[0], argv);
		_exit(pid > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return status == 0 ? TPU_OK : tpu_fail(err, TPU_IO, "cannot start a process");
}

static enum tpu_status start(spank_t spank, const struct tpu_job_record *record, char *heartbeat,
			     bool leads, struct tpu_error *err)
{
	char *argv[] = { NULL, leads ? "lead" : "watch", heartbeat, NULL, NULL };
	enum tpu_status status;
	uint32_t job_id = 0;
	Dl_info plugin;

	if (!dladdr(&in_this_plugin, &plugin))
		return tpu_fail(err, TPU_IO, "cannot tell where spank_tpu lies");
	spank_get_item(spank, S_JOB_ID, &job_id);
	argv[0] = tpu_path_beside(plugin.dli_fname, TPU_WATCHDOG_NAME);
	argv[3] = tpu_format("%u %u %u %d", job_id, record->grant.restart_count,
			     record->request.watchdog_s, getpid());
	status = launch(argv, err);
	free(argv[0]);
	free(argv[3]);
	return status;
}

/* The caller frees it. */
static char *heartbeat_path(uid_t user, const char *host)
{
	/* slurmd's, and not the job's: every step must come to the same file. */
	const char *directory = getenv("TMPDIR");

	return tpu_format("%s/tpuslice-heartbeat-%u-%s", directory ? directory : "/tmp", user,
			  host);
}

/* The node's name is not yet in the step's environment. */
void tpu_watchdog_clear_way(spank_t spank)
{
	glob_t found = { 0 };
	char *pattern;
	uid_t user;

	if (spank_get_item(spank, S_JOB_UID, &user) != ESPANK_SUCCESS)
		return;
	pattern = heartbeat_path(user, "*");
	glob(pattern, GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct stat file;
		char *name, *aside;

		if (lstat(found.gl_pathv[i], &file) != 0 || file.st_uid == user ||
		    remove(found.gl_pathv[i]) == 0)
			continue;
		name = tpu_format("tpuslice-aside-%ju", (uintmax_t)file.st_ino);
		aside = tpu_path_beside(pattern, name);
		rename(found.gl_pathv[i], aside);
		free(aside);
		free(name);
	}
	globfree(&found);
	free(pattern);
}

enum tpu_status tpu_watchdog_prepare(spank_t spank, const struct tpu_job_record *record,
				     const struct tpu_task *task, bool leads,
				     struct tpu_variables *variables, struct tpu_error *err)
{
	char *heartbeat = heartbeat_path(geteuid(), task->host);
	bool is_probe = tpu_step_variable(spank, TPU_PROBE_VARIABLE);
	uint32_t watchdog_s = record->request.watchdog_s;
	enum tpu_status status = TPU_OK;

	tpu_variables_set(variables, is_probe ? TPU_PROBED_VARIABLE : TPU_HEARTBEAT_VARIABLE, "%s",
			  heartbeat);
	if (!is_probe && watchdog_s && watchdog_s != TPU_NO_WATCHDOG) {
		/* Under Yama, py-spy could not read the stack of a process of its own user. */
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
		if (task->local_rank == 0)
			status = start(spank, record, heartbeat, leads, err);
	}
	free(heartbeat);
	return status == TPU_OK ? TPU_OK : tpu_error_prefix(err, "there is no watchdog");
}
