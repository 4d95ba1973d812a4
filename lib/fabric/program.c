#include "lib/fabric/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define EXIT_CHECK_MS 20

enum {
	OUTPUT,
	ERRORS,
	N_STREAMS
};

struct child {
	pid_t pid;
	struct pollfd streams[N_STREAMS];
	struct tpu_text texts[N_STREAMS];
};

/* A file instead of a pipe: writing it cannot block, or raise SIGPIPE if it is never read. */
static int input_file(const struct tpu_program_call *call)
{
	const char *input = call->input;
	int fd;

	if (call->input_fd > 0)
		return fcntl(call->input_fd, F_DUPFD_CLOEXEC, 0);
	fd = memfd_create("input", MFD_CLOEXEC);
	if (fd >= 0 && input && pwrite(fd, input, strlen(input), 0) != (ssize_t)strlen(input)) {
		close(fd);
		return -1;
	}
	return fd;
}

/* Returns an errno value. */
static int spawn(const struct tpu_program_call *call, const int fds[3], pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int problem = 0;

	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 3 && !problem; i++)
		problem = posix_spawn_file_actions_adddup2(&actions, fds[i], i);
	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	if (!problem)
		problem = posix_spawn(pid, call->argv[0], &actions, &attributes,
				      (char *const *)call->argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return problem;
}

static int start(const struct tpu_program_call *call, struct child *child)
{
	int fds[3] = { input_file(call), -1, -1 };
	int problem = fds[0] < 0 ? errno : 0;

	for (int i = 0; i < N_STREAMS; i++) {
		int ends[2] = { -1, -1 };

		if (pipe2(ends, O_CLOEXEC) != 0)
			problem = errno;
		child->streams[i] = (struct pollfd){ .fd = ends[0], .events = POLLIN };
		fds[i + 1] = ends[1];
	}
	if (!problem)
		problem = spawn(call, fds, &child->pid);
	for (int i = 0; i < 3; i++)
		if (fds[i] >= 0)
			close(fds[i]);
	return problem;
}

/* Whether either stream had anything to say. */
static bool read_streams(struct child *child, int timeout_ms)
{
	char chunk[16384];

	if (poll(child->streams, N_STREAMS, timeout_ms) <= 0)
		return false;
	for (int i = 0; i < N_STREAMS; i++) {
		ssize_t n_read;

		if (!child->streams[i].revents)
			continue;
		n_read = TEMP_FAILURE_RETRY(read(child->streams[i].fd, chunk, sizeof(chunk)));
		if (n_read <= 0) {
			close(child->streams[i].fd);
			child->streams[i].fd = -1;
			continue;
		}
		if (i == ERRORS && child->texts[i].length > sizeof(chunk))
			tpu_text_clear(&child->texts[i]); /* only its last line is wanted */
		tpu_text_append(&child->texts[i], chunk, (size_t)n_read);
	}
	return true;
}

static bool has_exited(pid_t pid)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

/* Waits for the exit, not for the pipes to close: a daemon that it started may hold them open. */
static enum tpu_status collect(const struct tpu_program_call *call, struct child *child,
			       int64_t deadline_ms, struct tpu_error *err)
{
	for (;;) {
		bool exited = has_exited(child->pid);
		int pause_ms = child->streams[OUTPUT].fd < 0 ? 1 : EXIT_CHECK_MS;

		if (!read_streams(child, exited ? 0 : pause_ms) && exited)
			return TPU_OK;
		if (child->texts[OUTPUT].length > call->max_output_bytes)
			return tpu_fail(err, TPU_IO, "%s printed over the limit of %zu bytes",
					call->name, call->max_output_bytes);
		if (tpu_now_ms() >= deadline_ms)
			return tpu_fail(err, TPU_TIMEOUT, "%s did not finish in time", call->name);
	}
}

static enum tpu_status describe_exit(const struct tpu_program_call *call, int wait_status,
				     struct tpu_text *errors, struct tpu_error *err)
{
	const char *said = call->quote_errors && errors->data ? tpu_trim(errors->data) : "";
	const char *last_line = strrchr(said, '\n');

	if (WIFSIGNALED(wait_status))
		return tpu_fail(err, TPU_IO, "%s was killed by signal %d", call->name,
				WTERMSIG(wait_status));
	return tpu_fail(err, TPU_IO, "%s exited with status %d%s%s", call->name,
			WEXITSTATUS(wait_status), *said ? ": " : "",
			last_line ? last_line + 1 : said);
}

enum tpu_status tpu_program_call(const struct tpu_program_call *call, int64_t deadline_ms,
				 char **output, struct tpu_error *err)
{
	struct child child = { 0 };
	int problem = start(call, &child);
	enum tpu_status status;
	int wait_status = 0;

	*output = NULL;
	if (problem) {
		status = tpu_fail(err, TPU_IO, "cannot run %s: %s", call->name, strerror(problem));
	} else {
		status = collect(call, &child, deadline_ms, err);
		if (status != TPU_OK)
			kill(-child.pid, SIGKILL);
		if (TEMP_FAILURE_RETRY(waitpid(child.pid, &wait_status, 0)) < 0 && status == TPU_OK)
			status = tpu_fail(err, TPU_IO, "cannot wait for %s: %s", call->name,
					  strerror(errno));
	}
	if (status == TPU_OK && wait_status != 0)
		status = describe_exit(call, wait_status, &child.texts[ERRORS], err);
	if (status == TPU_OK)
		*output = tpu_text_take(&child.texts[OUTPUT]);
	for (int i = 0; i < N_STREAMS; i++) {
		if (child.streams[i].fd >= 0)
			close(child.streams[i].fd);
		tpu_text_clear(&child.texts[i]);
	}
	return status;
}
