#include "tools/tpuslice/elastic/head.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/elastic/own_file.h"
#include "tools/tpuslice/elastic/port.h"
#include "tools/tpuslice/elastic/slices.h"

#define ROUND_MS 1000
#define PORT_CHECK_MS 200
/* A service may have to pull its image first. */
#define SERVICE_START_S 1800
#define STOP_GRACE_S 30

bool tpu_head_is_here(void)
{
	return getenv("SLURM_JOB_ID") && getenv("SLURMD_NODENAME");
}

char *tpu_head_members_file(const struct tpu_job *job)
{
	return tpu_format("%s/tpuslice-%u.json", job->work_dir, job->id);
}

/* Workers and the command may change directory. */
static char *absolute(const char *path)
{
	char *directory = *path == '/' ? NULL : getcwd(NULL, 0);
	char *whole = directory ? tpu_format("%s/%s", directory, path) : tpu_strdup(path);

	free(directory);
	return whole;
}

static bool export_number(const char *name, uint32_t value)
{
	char text[sizeof("4294967295")];

	snprintf(text, sizeof(text), "%u", value);
	return setenv(name, text, 1) == 0;
}

static bool export_variables(const struct tpu_head *head)
{
	return setenv(TPU_MEMBERS_VARIABLE, head->members_file, 1) == 0 &&
	       setenv("TPUSLICE_HEAD_ADDRESS", head->address, 1) == 0 &&
	       export_number("TPUSLICE_HEAD_JOB", head->job.id) &&
	       export_number("TPUSLICE_MIN_SLICES", head->roster.limits.min_slices) &&
	       export_number("TPUSLICE_MAX_SLICES", head->roster.limits.max_slices);
}

static void describe(const struct tpu_head *head, struct json_object *document)
{
	struct json_object *self;

	tpu_json_set_int(document, "v", TPU_MEMBERS_VERSION);
	self = tpu_json_add_object(document, "head");
	tpu_json_set_int(self, "job", head->job.id);
	tpu_json_set_int(self, "restart_count", head->job.restart_count);
	tpu_json_set_int(self, "pid", head->order.tether.pid);
	tpu_json_set_string(self, "address", head->address);
	tpu_roster_write(&head->roster, document);
}

static enum tpu_status publish(struct tpu_head *head, struct tpu_error *err)
{
	struct json_object *document = json_object_new_object();
	const char *line;
	char *text;

	describe(head, document);
	line = tpu_json_text(document);
	text = tpu_format("%s\n", line);
	json_object_put(document);
	if ((!head->published || strcmp(text, head->published) != 0) &&
	    tpu_own_file_write(head->members_file, text, head->order.tether, err)) {
		free(text);
		return tpu_error_prefix(err, "--members");
	}
	free(head->published);
	head->published = text;
	return TPU_OK;
}

static void block_signals(struct tpu_head *head)
{
	static const int taken[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2 };

	sigemptyset(&head->signals);
	for (size_t i = 0; i < TPU_COUNT(taken); i++)
		sigaddset(&head->signals, taken[i]);
	/* If it came ignored, children would be reaped with their exit status unread. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &head->signals, NULL);
}

enum tpu_status tpu_head_open(struct tpu_head *head, const struct tpu_elastic_options *options,
			      const char *own_file, struct tpu_error *err)
{
	const char *job_text = getenv("SLURM_JOB_ID");
	const char *node = getenv("SLURMD_NODENAME");
	uint32_t job_id;

	assert(job_text && node);
	*head = (struct tpu_head){
		.order = { .options = options, .head = &head->job },
		.roster.limits = options->limits,
		.command.name = "the command",
	};
	block_signals(head);
	if (tpu_job_resolve(job_text, &job_id, err) || tpu_job_load(job_id, &head->job, err))
		return err->code;
	head->order.tether =
		(struct tpu_tether){ job_id, head->job.restart_count, (uint32_t)getpid() };
	tpu_address_of_host(node, head->address, sizeof(head->address));
	head->members_file = options->members_file ? absolute(options->members_file)
						   : tpu_head_members_file(&head->job);
	if (!export_variables(head))
		tpu_out_of_memory();
	if (tpu_own_file_claim(head->members_file, head->order.tether, err) ||
	    tpu_guardian_start(&head->guardian, head->order.tether,
			       (const char *[]){ head->members_file, own_file, NULL }, err) ||
	    publish(head, err) || tpu_fences_open(&head->fences, &head->order, err))
		return err->code;
	/* Last, so that it is refused if it is the membership file. */
	return tpu_own_file_claim(own_file, head->order.tether, err);
}

/* Signals are the command's to handle. Until it runs, those that end a process end the head. */
static enum tpu_status rest(struct tpu_head *head, long duration_ms, struct tpu_error *err)
{
	struct timespec duration = { duration_ms / 1000, duration_ms % 1000 * 1000000 };
	siginfo_t info;
	int taken = sigtimedwait(&head->signals, &info, &duration);

	head->told_to_end |= taken == SIGTERM;
	if (taken > 0 && taken != SIGCHLD && head->command.pid) {
		/* What a terminal sends has reached the command already. */
		if (info.si_code != SI_KERNEL)
			kill(head->command.pid, taken);
		return TPU_OK;
	}
	if (taken == SIGHUP || taken == SIGINT || taken == SIGTERM)
		return tpu_fail(err, TPU_IO, "ended by a signal (%s)", strsignal(taken));
	for (size_t i = 0; i < head->n_services; i++) {
		if (!tpu_child_runs(&head->services[i]))
			return tpu_fail(err, TPU_IO, "%s ended with status %d",
					head->services[i].name, head->services[i].exit_status);
	}
	return TPU_OK;
}

enum tpu_status tpu_head_serve(struct tpu_head *head, const char *name, char *script, uint32_t port,
			       struct tpu_error *err)
{
	int64_t deadline_ms = tpu_now_ms() + (int64_t)SERVICE_START_S * 1000;
	struct tpu_child *service = &head->services[head->n_services];

	assert(head->n_services < TPU_MAX_SERVICES);
	if (tpu_port_is_taken(head->address, port))
		return tpu_fail(
			err, TPU_CONFLICT,
			"port %u of %s is in use; choose another for %s, or give the head a "
			"node of its own",
			port, head->address, name);
	service->name = name;
	if (tpu_child_start(service, (char *[]){ "/bin/sh", "-c", script, NULL }, SIGTERM, err))
		return err->code;
	head->n_services++;
	while (!tpu_port_answers(head->address, port)) {
		if (rest(head, PORT_CHECK_MS, err))
			return err->code;
		if (tpu_now_ms() > deadline_ms)
			return tpu_fail(err, TPU_TIMEOUT, "%s did not listen on %s:%u within %d s",
					name, head->address, port, SERVICE_START_S);
	}
	fprintf(stderr, "tpuslice: %s listens on %s:%u\n", name, head->address, port);
	return TPU_OK;
}

static enum tpu_status judge(struct tpu_head *head, struct tpu_error *err)
{
	struct tpu_roster *roster = &head->roster;
	enum tpu_roster_phase before = roster->phase;
	enum tpu_status status = tpu_roster_judge(roster, tpu_now_ms(), err);

	if (roster->phase != before)
		fprintf(stderr, "tpuslice: %u of %u slices run, %s\n",
			tpu_roster_count(roster, TPU_MEMBER_RUNNING), roster->limits.max_slices,
			roster->phase == TPU_ROSTER_RUNNING ? "which is enough"
							    : "so the head waits for more");
	return status;
}

/* Fails only for what ends the head. Other trouble is said once, and tried again. */
static enum tpu_status make_round(struct tpu_head *head, struct tpu_error *err)
{
	bool starting = head->roster.phase == TPU_ROSTER_STARTING;
	struct tpu_error trouble = { 0 };
	enum tpu_status seen = tpu_slices_look(&head->roster, head->order.tether, &trouble);

	if (seen == TPU_NOT_FOUND)
		return tpu_fail(err, seen, "%s", trouble.text);
	if (seen == TPU_OK && judge(head, err))
		return err->code;
	/* Of two heads that claimed one path at the same instant, one learns it here. */
	if (publish(head, &trouble) == TPU_NOT_NOW && starting)
		return tpu_fail(err, trouble.code, "%s", trouble.text);
	if (seen == TPU_OK) {
		tpu_fences_update(&head->fences, &head->order, &head->roster, &trouble);
		tpu_slices_replace(&head->roster, &head->order, &trouble);
	}
	if (trouble.code && strcmp(trouble.text, head->trouble.text) != 0)
		fprintf(stderr, "tpuslice: %s; trying again\n", trouble.text);
	head->trouble = trouble;
	return TPU_OK;
}

enum tpu_status tpu_head_gather(struct tpu_head *head, const char *worker, struct tpu_error *err)
{
	head->order.worker = worker;
	head->roster.since_ms = tpu_now_ms();
	if (tpu_slices_replace(&head->roster, &head->order, err))
		return err->code;
	while (head->roster.phase == TPU_ROSTER_STARTING) {
		if (rest(head, ROUND_MS, err) || make_round(head, err))
			return err->code;
	}
	return TPU_OK;
}

static bool has_work(struct tpu_head *head)
{
	const struct tpu_roster *roster = &head->roster;

	if (head->order.options->command)
		return tpu_child_runs(&head->command);
	return tpu_roster_count(roster, TPU_MEMBER_FINISHED) +
		       tpu_roster_count(roster, TPU_MEMBER_GIVEN_UP) <
	       roster->limits.max_slices;
}

/* Status 0 starts dependent jobs, so it must mean that the work is done. */
static enum tpu_status check_done(const struct tpu_head *head, struct tpu_error *err)
{
	uint32_t n_given_up = tpu_roster_count(&head->roster, TPU_MEMBER_GIVEN_UP);
	sigset_t pending;

	if (!head->order.options->command && n_given_up)
		return tpu_fail(err, TPU_IO,
				"%u of %u slices failed too often, and never finished; see their "
				"output, or raise --max-restarts",
				n_given_up, head->roster.limits.max_slices);
	sigpending(&pending);
	if (head->order.options->command && !head->command.exit_status &&
	    (head->told_to_end || sigismember(&pending, SIGTERM)))
		return tpu_fail(err, TPU_IO, "the command was interrupted by SIGTERM");
	return TPU_OK;
}

enum tpu_status tpu_head_work(struct tpu_head *head, struct tpu_error *err)
{
	char **command = head->order.options->command;

	if (command && tpu_child_start(&head->command, command, SIGKILL, err))
		return err->code;
	while (has_work(head)) {
		if (rest(head, ROUND_MS, err) || (has_work(head) && make_round(head, err)))
			return err->code;
	}
	return check_done(head, err);
}

int tpu_head_close(struct tpu_head *head, enum tpu_status status, const struct tpu_error *err)
{
	int exit_status = status == TPU_OK ? head->command.exit_status : (int)tpu_cli_fail(err);

	/* In this order, so that the command can still save its state. */
	tpu_child_stop(&head->command, STOP_GRACE_S);
	tpu_fences_close(&head->fences);
	tpu_guardian_finish(&head->guardian);
	while (head->n_services)
		tpu_child_stop(&head->services[--head->n_services], STOP_GRACE_S);
	tpu_roster_clear(&head->roster);
	tpu_job_clear(&head->job);
	free(head->members_file);
	free(head->published);
	return exit_status;
}
