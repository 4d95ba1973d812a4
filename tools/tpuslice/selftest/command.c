/* tpuslice selftest: tries what tpuslice assumes of the fabric, the hosts and the runtime. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/version.h"
#include "lib/fabric/exchanges.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/selftest/selftest.h"

volatile sig_atomic_t tpu_selftest_stopping;

static void stop(int number)
{
	tpu_selftest_stopping = 1;
	/* A second Ctrl-C ends this process, and leaves the cleaning up to the others. */
	if (number == SIGINT)
		signal(SIGINT, SIG_DFL);
}

/* These would change the jobs, or make them steps of the job that the admin is in. */
static void drop_slurm_variables(void)
{
	static const char kept[] = " SLURM_CONF SLURM_CONF_SERVER SLURM_JWT SBATCH_ACCOUNT "
				   "SBATCH_PARTITION SBATCH_QOS SBATCH_RESERVATION ";

	for (size_t i = 0; environ[i];) {
		char *word = tpu_format(" %.*s ", (int)strcspn(environ[i], "="), environ[i]);
		const char *before = environ[i];

		if (!strstr(kept, word) &&
		    (tpu_starts_with(word, " SLURM_") || tpu_starts_with(word, " SBATCH_") ||
		     tpu_starts_with(word, " SRUN_")))
			unsetenv(tpu_trim(word));
		i += environ[i] == before;
		free(word);
	}
}

static enum tpu_status prepare(struct tpu_selftest *test, const char *cubes, struct tpu_error *err)
{
	if (tpu_site_open(&test->site, "selftest", err) != TPU_OK)
		return err->code;
	if ((geteuid() && geteuid() != test->site.controller.slurm_user) ||
	    (test->exchanges_fd = tpu_site_open_file(&test->site, TPU_SELFTEST_FILE, O_APPEND)) < 0)
		return tpu_fail(err, TPU_IO, "selftest needs root or SlurmUser, on the controller");
	if (flock(test->exchanges_fd, LOCK_EX | LOCK_NB) != 0 ||
	    ftruncate(test->exchanges_fd, 0) != 0)
		return tpu_fail(err, TPU_CONFLICT, "another selftest is still running");
	tpu_exchanges_record(test->exchanges_fd, "selftest");
	return tpu_selftest_choose(test, cubes, err);
}

static enum tpu_status create_record(const char *path, FILE **record, struct tpu_error *err)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 || !(*record = fdopen(fd, "w")))
		return tpu_fail(err, TPU_IO, "cannot create %s: %s", path, strerror(errno));
	return TPU_OK;
}

static void run(struct tpu_selftest *test, FILE *record)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };
	struct json_object *report = json_object_new_object();
	const uint32_t *n_results = test->n_results;
	bool answers;

	for (size_t i = 0; i < TPU_COUNT(signals); i++)
		signal(signals[i], stop);
	drop_slurm_variables();
	tpu_json_set_string(report, "tpuslice", TPU_VERSION);
	tpu_json_set_string(report, "slurm", test->site.controller.version);
	test->checks = tpu_json_add_array(report, "checks");
	answers = tpu_selftest_read(test);
	tpu_sheet_publish(&test->sheet, test);
	if (answers)
		tpu_selftest_run_jobs(test);
	tpu_selftest_check_traffic(test, record);
	if (tpu_selftest_stopping)
		tpu_sheet_add(&test->sheet, "complete", TPU_FAIL, "interrupted; run it again");
	tpu_sheet_publish(&test->sheet, test);
	if (record)
		fprintf(record, "%s\n", tpu_json_text(report));
	if (test->as_json)
		puts(tpu_json_text(report));
	else
		printf("%u passed, %u failed, %u skipped\n", n_results[TPU_PASS],
		       n_results[TPU_FAIL], n_results[TPU_SKIPPED]);
	json_object_put(report);
}

int tpu_command_selftest(int argc, char **argv)
{
	struct tpu_selftest test = { 0 };
	const char *cubes = NULL, *path = NULL;
	const struct tpu_cli_option options[] = {
		{ "cubes", "CUBES", "free cubes of one pod; needed unless the cluster is idle",
		  .text = &cubes },
		{ "record", "FILE", "save the exchanges with the fabric in this new file",
		  .text = &path },
		TPU_JSON_OPTION(&test.as_json),
	};
	const struct tpu_cli_usage usage = {
		.description =
			"Form and deform each kind of slice through ordinary jobs, run a "
			"collective\n"
			"where python3 has JAX, and say which of tpuslice's assumptions hold. For\n"
			"root or SlurmUser, on the controller.",
		.examples = "tpuslice selftest --cubes c0,c5\n"
			    "tpuslice selftest --cubes 'c[0-3]' --record selftest.jsonl\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	enum tpu_status status;
	struct tpu_error err;
	FILE *record = NULL;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	status = prepare(&test, cubes, &err);
	if (status == TPU_OK && path)
		status = create_record(path, &record, &err);
	if (status == TPU_OK)
		run(&test, record);
	if (record && (ferror(record) | fclose(record)))
		status = tpu_fail(&err, TPU_IO, "cannot write %s: %s", path, strerror(errno));
	tpu_site_close(&test.site);
	if (status != TPU_OK)
		return tpu_cli_fail(&err);
	return test.n_results[TPU_FAIL] ? TPU_EXIT_FAILED : TPU_EXIT_OK;
}
