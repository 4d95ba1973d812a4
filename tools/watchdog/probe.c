/* Tells the one that leads for how long this host has been silent, and what its ranks are doing. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/model/record/watchdog.h"
#include "tools/watchdog/watchdog.h"

#define DUMP_MS 10000
/* Slurm keeps a task's line whole up to 1,024 bytes. */
#define LINE_BYTES 800

struct probe {
	const char *host;
	bool with_stacks;
	size_t n_marked;
};

/* Beside the process's Python, or on its PATH. The caller frees the result, which may be NULL. */
static char *find_py_spy(const struct tpu_process *process, const char *python)
{
	const char *search_path = tpu_process_variable(process, "PATH");
	char *directories = tpu_strdup(search_path ? search_path : "");
	char *path = tpu_path_beside(python, "py-spy");

	for (char *rest = directories; path && access(path, X_OK) != 0;) {
		free(path);
		path = rest ? tpu_format("%s/py-spy", strsep(&rest, ":")) : NULL;
	}
	free(directories);
	return path;
}

static void print_stack(const struct probe *probe, const char *rank, char *dump)
{
	for (char *line; (line = strsep(&dump, "\n"));) {
		if (!*line || tpu_starts_with(line, "Process ") ||
		    tpu_starts_with(line, "Python v"))
			continue;
		printf(TPU_STACK_LINE "%s %.15s %.*s\n", probe->host, rank, LINE_BYTES, line);
		fflush(stdout);
	}
}

static void visit(const struct tpu_process *process, void *context)
{
	const char *rank = tpu_process_variable(process, "SLURM_STEP_ID")
				   ? tpu_process_variable(process, "SLURM_PROCID")
				   : "script";
	char link[sizeof("/proc/4294967295/exe")], pid[sizeof("4294967295")], python[PATH_MAX] = "";
	char *argv[] = { NULL, "dump", "--pid", pid, NULL };
	struct probe *probe = context;
	struct tpu_text dump = { 0 };

	probe->n_marked += process->is_marked;
	snprintf(link, sizeof(link), "/proc/%d/exe", process->pid);
	snprintf(pid, sizeof(pid), "%d", process->pid);
	if (!probe->with_stacks || !process->is_marked || !rank ||
	    readlink(link, python, sizeof(python) - 1) < 0 ||
	    !tpu_starts_with(basename(python), "python"))
		return;
	argv[0] = find_py_spy(process, python);
	if (argv[0])
		tpu_program_read(argv, (char *[]){ NULL }, true, DUMP_MS, &dump);
	else
		tpu_text_printf(&dump, "(no stack: py-spy is not on the PATH)");
	print_stack(probe, rank, dump.data);
	tpu_text_clear(&dump);
	free(argv[0]);
}

int tpu_probe_run(bool with_stacks)
{
	struct probe probe = { getenv("SLURMD_NODENAME"), .with_stacks = with_stacks };
	const char *heartbeat = getenv(TPU_PROBED_VARIABLE);
	int file = heartbeat ? open(heartbeat, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	bool is_watched = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0;
	long long silence_ms;

	if (!heartbeat || !probe.host)
		return EXIT_SUCCESS;
	if (file >= 0 && !is_watched)
		flock(file, LOCK_UN);
	tpu_processes_visit(heartbeat, visit, &probe);
	if (!is_watched && probe.n_marked)
		silence_ms = -1;
	else
		silence_ms = file >= 0 ? tpu_silence_ms(file) : INT32_MAX;
	printf(TPU_HOST_LINE "%s %lld\n", probe.host, silence_ms);
	return EXIT_SUCCESS;
}
