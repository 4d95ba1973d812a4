/* Touches the heartbeat whenever one of the job's processes on this host writes output. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tools/watchdog/watchdog.h"

#define LOOKS_PER_LIMIT 10
#define SHORTEST_PAUSE_MS 200
#define LONGEST_PAUSE_MS 1000
/* A watch keeps its pipe alive, so all are dropped now and then. */
#define MAX_NOTICES 1024
#define DEV_NULL makedev(1, 3)

struct look {
	struct tpu_watch *watch;
	bool saw_work;
};

int64_t tpu_silence_ms(int heartbeat_file)
{
	struct timespec now;
	struct stat file;

	clock_gettime(CLOCK_REALTIME, &now);
	if (fstat(heartbeat_file, &file) != 0)
		return 0;
	return MAX((now.tv_sec - file.st_mtim.tv_sec) * 1000 +
			   (now.tv_nsec - file.st_mtim.tv_nsec) / 1000000,
		   0);
}

/* Anew each time, since the job or a cleaner of /tmp may have replaced it. */
static bool hold_heartbeat(struct tpu_watch *watch)
{
	int file = open(watch->heartbeat, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
			0600);
	struct stat status;

	if (file >= 0 && (fstat(file, &status) != 0 || status.st_uid != geteuid() ||
			  flock(file, LOCK_SH) != 0)) {
		close(file);
		file = -1;
		errno = EPERM;
	}
	if (watch->heartbeat_file >= 0)
		close(watch->heartbeat_file);
	watch->heartbeat_file = file;
	return file >= 0;
}

static void notice_output(struct look *look, pid_t pid)
{
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		char path[sizeof("/proc/4294967295/fd/1")];
		struct statx file;
		int notice;

		snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, stream);
		/* A file server that hangs may be just what the job waits for. */
		if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0 ||
		    (S_ISCHR(file.stx_mode) &&
		     makedev(file.stx_rdev_major, file.stx_rdev_minor) == DEV_NULL))
			continue;
		notice = inotify_add_watch(look->watch->notices, path, IN_MODIFY);
		/* A file that is new to us may have been written before we looked. */
		look->saw_work |=
			notice < 0 ? errno != ENOENT
				   : notice > look->watch->last_notice && S_ISREG(file.stx_mode);
		look->watch->last_notice = MAX(look->watch->last_notice, notice);
	}
}

static void notice_process(const struct tpu_process *process, void *look)
{
	notice_output(look, process->pid);
}

static bool take_notices(int notices)
{
	char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
	bool written = false;
	ssize_t length;

	/* A process that writes without a pause must not keep us here. */
	for (int i = 0; i < MAX_NOTICES && (length = read(notices, events, sizeof(events))) > 0;
	     i++)
		for (ssize_t at = 0; at < length; at += (ssize_t)sizeof(struct inotify_event))
			written |= !(((struct inotify_event *)(events + at))->mask & IN_IGNORED);
	return written;
}

static bool was_suspended(void)
{
	sigset_t resumed;

	sigemptyset(&resumed);
	sigaddset(&resumed, SIGCONT);
	return sigtimedwait(&resumed, NULL, &(struct timespec){ 0 }) == SIGCONT;
}

int64_t tpu_sentry_look(struct tpu_watch *watch)
{
	struct look look = { watch, take_notices(watch->notices) };
	int64_t silence_ms;

	if (watch->notices < 0 || watch->last_notice > MAX_NOTICES) {
		if (watch->notices >= 0)
			close(watch->notices);
		watch->notices = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
		watch->last_notice = 0;
		look.saw_work = true;
	}
	if (!tpu_processes_visit(watch->heartbeat, notice_process, &look) &&
	    kill(watch->task, 0) != 0)
		exit(EXIT_SUCCESS);
	if (!hold_heartbeat(watch))
		return 0;
	silence_ms = tpu_silence_ms(watch->heartbeat_file);
	if (!was_suspended() && !look.saw_work)
		return silence_ms;
	futimens(watch->heartbeat_file, NULL);
	return 0;
}

/* The step waits for the last holder of its pipes. One that leads keeps one, for its report. */
static void let_go_of_streams(struct tpu_watch *watch, bool leads)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (leads)
		watch->output = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		dup2(nothing, stream);
	close(nothing);
}

int tpu_sentry_run(struct tpu_watch *watch, void (*on_silence)(struct tpu_watch *watch))
{
	int64_t limit_ms = watch->limit_s * INT64_C(1000);
	int64_t pause_ms =
		MIN(MAX(limit_ms / LOOKS_PER_LIMIT, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
	sigset_t all;

	/* Signals to the step are meant for the job. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (!hold_heartbeat(watch) ||
	    (watch->notices = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0 ||
	    futimens(watch->heartbeat_file, NULL) != 0) {
		fprintf(stderr, "tpuslice: warning: there is no watchdog: cannot watch %s: %s\n",
			watch->heartbeat, strerror(errno));
		return EXIT_FAILURE;
	}
	notice_output(&(struct look){ .watch = watch }, getpid());
	let_go_of_streams(watch, on_silence);
	for (int64_t silence_ms = 0;; silence_ms = tpu_sentry_look(watch)) {
		if (on_silence && silence_ms >= limit_ms)
			on_silence(watch);
		tpu_sleep_ms(silence_ms < limit_ms ? MIN(pause_ms, limit_ms - silence_ms)
						   : pause_ms);
	}
}
