/* Runs probe.py in steps of a job. It travels as an argument, so no file system need be shared. */
#include <string.h>

#include "tools/tpuslice/selftest/selftest.h"

#define STEP_MS 150000
#define MARK "tpuslice-selftest "
#define LAUNCHER                                                                                   \
	"command -v python3 >/dev/null && exec python3 -c \"$0\" \"$@\"; "                         \
	"echo " MARK "skipped no python3 is in PATH"

extern const char tpu_probe_source[];
__asm__(".pushsection .rodata\n"
	"tpu_probe_source: .incbin \"tools/tpuslice/selftest/probe.py\"\n"
	".byte 0\n"
	".popsection");

/* The worst that any task says counts. False if they crashed or hung instead. */
static bool judge(struct tpu_sheet *sheet, const char *name, char *output)
{
	const char *last;

	for (int result = TPU_FAIL; result >= TPU_PASS; result--) {
		char mark[32];
		int length = snprintf(mark, sizeof(mark), MARK "%s ", tpu_result_names[result]);
		const char *said = strstr(output, mark);

		if (said && (result == TPU_FAIL || strstr(output, MARK "done"))) {
			tpu_sheet_add(sheet, name, result, "%.*s",
				      (int)strcspn(said + length, "\n"), said + length);
			return true;
		}
	}
	output = tpu_trim(output);
	last = strrchr(output, '\n');
	tpu_sheet_add(sheet, name, TPU_FAIL, "the step failed: %s; try it by hand with srun",
		      last ? last + 1 : output);
	return false;
}

static char *run_step(const struct tpu_trial *trial, const char *probe,
		      const struct tpu_config *config)
{
	uint32_t n_hosts = strcmp(probe, "one-host") ? trial->n_hosts : 1;
	int n_each = tpu_starts_with(probe, "tasks-") ? probe[strlen("tasks-")] - '0' : 1;
	struct tpu_text command = { 0 };

	tpu_text_printf(&command,
			"{ srun --jobid=%u --nodes=%u --ntasks=%u --ntasks-per-node=%d --chdir=/ "
			"--kill-on-bad-exit=1 --quiet /bin/sh -c",
			trial->job_id, n_hosts, n_hosts * n_each, n_each);
	tpu_text_shell_word(&command, " ", LAUNCHER);
	tpu_text_shell_word(&command, " ", tpu_probe_source);
	tpu_text_shell_word(&command, " ", probe);
	tpu_text_shell_word(&command, " ", config->device_root);
	tpu_text_shell_word(&command, " ", config->libtpu_lock_file);
	tpu_text_printf(&command, " %u && echo " MARK "done; }", config->chip_release_timeout_s);
	return tpu_trial_shell(&command, STEP_MS);
}

void tpu_trial_probe(struct tpu_trial *trial, const struct tpu_config *config)
{
	char *probes = tpu_strdup(trial->probes);
	bool is_sound = true;

	for (char *rest = probes; rest && !tpu_selftest_stopping;) {
		const char *probe = strsep(&rest, " ");
		char *name = strcmp(probe, "collective") ? tpu_strdup(probe)
							 : tpu_format("%s-%s", probe, trial->name);
		char *output = is_sound ? run_step(trial, probe, config) : NULL;

		if (!output)
			tpu_sheet_add(&trial->sheet, name, TPU_SKIPPED,
				      "the step before it failed");
		else if (!tpu_selftest_stopping)
			is_sound = judge(&trial->sheet, name, output);
		free(output);
		free(name);
	}
	free(probes);
}
