/* Forming and deforming take minutes, so a child process does each. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/watch/watcher.h"

#define RETRY_MS 10000

struct tpu_errand *tpu_watch_find_errand(struct tpu_watcher *watcher, const char *owner,
					 bool removes)
{
	uint64_t owner_hash = tpu_hash(owner);
	struct tpu_errand *vacancy = NULL;
	int64_t now_ms = tpu_now_ms();
	size_t n_children = 0;

	for (size_t i = 0; i < TPU_MAX_ERRANDS; i++) {
		struct tpu_errand *errand = &watcher->errands[i];
		bool is_busy = errand->pid || now_ms < errand->retry_ms;

		n_children += errand->pid != 0;
		if (errand->owner_hash == owner_hash &&
		    (is_busy || (errand->has_formed && !removes)))
			return NULL;
		if (!is_busy && (!vacancy || vacancy->has_formed))
			vacancy = errand;
	}
	if (!vacancy || n_children >= TPU_MAX_CHILDREN)
		return NULL;
	*vacancy = (struct tpu_errand){ .owner_hash = owner_hash, .removes = removes };
	return vacancy;
}

bool tpu_watch_start_errand(struct tpu_watcher *watcher, struct tpu_errand *errand,
			    struct tpu_site *site)
{
	pid_t pid = fork();

	if (pid > 0) {
		errand->pid = pid;
	} else if (pid < 0) {
		tpu_watch_log(watcher, "cannot start a process: %s", strerror(errno));
		errand->retry_ms = tpu_now_ms() + RETRY_MS;
	} else {
		signal(SIGTERM, SIG_DFL);
		signal(SIGINT, SIG_DFL);
		/* The parent's connections are left alone: closing them would end them for it too.
		 */
		*site = watcher->site;
		tpu_fabric_create(site->config, site->controller.state_directory, &site->fabric);
	}
	return pid == 0;
}

void tpu_watch_collect_errands(struct tpu_watcher *watcher, bool wait)
{
	for (size_t i = 0; i < TPU_MAX_ERRANDS; i++) {
		struct tpu_errand *errand = &watcher->errands[i];
		int status = EXIT_FAILURE;

		if (!errand->pid || waitpid(errand->pid, &status, wait ? 0 : WNOHANG) == 0)
			continue;
		errand->pid = 0;
		errand->has_formed = status == 0 && !errand->removes;
		if (status == 0)
			watcher->beat.tallies[TPU_TALLY_ORPHANS] += errand->removes;
		else
			errand->retry_ms = tpu_now_ms() + RETRY_MS;
	}
}
