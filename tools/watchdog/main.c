#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/model/record/watchdog.h"
#include "tools/watchdog/watchdog.h"

int main(int argc, char **argv)
{
	struct tpu_watch watch = { .output = -1, .heartbeat_file = -1, .notices = -1 };
	char *numbers;

	if (argc == 2 && (strcmp(argv[1], "silence") == 0 || strcmp(argv[1], "stacks") == 0))
		return tpu_probe_run(strcmp(argv[1], "stacks") == 0);
	if (argc != 4) {
		fprintf(stderr, TPU_WATCHDOG_NAME " is started by spank_tpu; see --tpu-watchdog\n");
		return 2;
	}
	watch.heartbeat = argv[2];
	watch.job_id = strtoul(argv[3], &numbers, 10);
	watch.restart_count = strtoul(numbers, &numbers, 10);
	watch.limit_s = strtoul(numbers, &numbers, 10);
	watch.task = (pid_t)strtol(numbers, NULL, 10);
	return tpu_sentry_run(&watch, strcmp(argv[1], "lead") == 0 ? tpu_inquire : NULL);
}
