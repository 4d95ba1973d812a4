#include "tools/tpuslice/elastic/head.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/controller.h"
#include "lib/client/partition.h"
#include "tools/tpuslice/elastic/own_file.h"
#include "tools/tpuslice/elastic/port.h"
#include "tools/tpuslice/elastic/resize.h"
#include "tools/tpuslice/elastic/slices.h"

#define ROUND_MS 1000
#define PORT_CHECK_MS 200
/* A service may have to pull its image first. */
#define SERVICE_START_S 1800
#define STOP_GRACE_S 30
/* slurmctld shows the end of a job before its signal reaches the node. */
#define SIGNAL_DELAY_S 5
/* slurmctld looks for jobs that are out of time twice a minute. */
#define TIMEOUT_DELAY_S 60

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

void tpu_head_export_range(const struct tpu_head *head)
{
	if (!export_number("TPUSLICE_MIN_SLICES", head->roster.limits.min_slices) ||
	    !export_number("TPUSLICE_MAX_SLICES", head->roster.limits.max_slices))
		tpu_out_of_memory();
}

static bool export_variables(const struct tpu_head *head)
{
	tpu_head_export_range(head);
	return setenv(TPU_MEMBERS_VARIABLE, head->members_file, 1) == 0 &&
	       setenv("TPUSLICE_HEAD_ADDRESS", head->address, 1) == 0 &&
	       export_number("TPUSLICE_HEAD_JOB", head->job.id);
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

enum tpu_status tpu_head_publish(struct tpu_head *head, struct tpu_error *err)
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

/* A CPU node need not have tpuslice.conf. */
static enum tpu_status learn_site(struct tpu_head *head, struct tpu_error *err)
{
	struct tpu_controller controller;
	struct tpu_config *config = NULL;

	if (tpu_controller_load(&controller, err))
		return err->code;
	head->is_tracked_by_group = controller.tracks_by_group;
	if (tpu_controller_config(&controller, &config, err) == TPU_OK)
		head->time_limit.checkpoint_s = config->checkpoint_time_s;
	tpu_config_destroy(config);
	tpu_controller_clear(&controller);
	if (tpu_submit_trial(&head->order, head->roster.limits.min_slices, &head->trial, err) ||
	    tpu_partitions_max_minutes(head->trial.partition, &head->time_limit.max_minutes, err))
		return err->code;
	if (head->time_limit.max_minutes &&
	    head->job.time_limit_minutes > head->time_limit.max_minutes)
		fprintf(stderr,
			"tpuslice: partition %s allows %u minutes, so each slice is replaced after "
			"that long\n",
			head->trial.partition, head->time_limit.max_minutes);
	return TPU_OK;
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
		.time_limit.checkpoint_s = STOP_GRACE_S,
	};
	if (options->limits.max_restarts == TPU_RESTARTS_UNSET && !options->limits.restarts_always)
		head->roster.limits.max_restarts = TPU_DEFAULT_RESTARTS;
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
	    tpu_head_publish(head, err) || learn_site(head, err) ||
	    tpu_fences_open(&head->fences, &head->order, err))
		return err->code;
	/* Last, so that it is refused if it is the membership file. */
	return tpu_own_file_claim(own_file, head->order.tether, err);
}

/* Slurm and a terminal signal more than the head, and the command must not get theirs twice. */
static void pass_on(struct tpu_head *head, int taken)
{
	bool has_arrived = tpu_guardian_got(&head->guardian, taken) &&
			   (getpgid(head->command.pid) == getpgrp() ||
			    (taken == SIGTERM && !head->is_tracked_by_group));

	if (!has_arrived && !(taken == SIGTERM && head->is_out_of_time))
		kill(head->command.pid, taken);
	head->told_to_end |= taken == SIGTERM;
}

/* Signals are the command's to handle. Until it runs, those that end a process end the head. */
static enum tpu_status rest(struct tpu_head *head, long duration_ms, struct tpu_error *err)
{
	struct timespec duration = { duration_ms / 1000, duration_ms % 1000 * 1000000 };
	int taken = sigtimedwait(&head->signals, NULL, &duration);

	if (taken > 0 && taken != SIGCHLD && head->command.pid) {
		pass_on(head, taken);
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
	/* The command needs it to save. */
	service->is_shielded = true;
	if (tpu_child_start(service, (char *[]){ "/bin/sh", "-c", script, NULL }, SIGHUP, err))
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

/* TPU_NOT_FOUND if the head's own attempt is over. */
static enum tpu_status look(struct tpu_head *head, struct tpu_error *trouble)
{
	uint32_t port = head->order.options->worker_port;
	const struct tpu_job *own;
	enum tpu_status status;
	struct tpu_jobs jobs;

	if (tpu_jobs_load_own(&jobs, trouble))
		return TPU_IO;
	own = tpu_jobs_find(&jobs, head->job.id);
	if (!own || !tpu_job_holds_hosts(own) || own->restart_count != head->job.restart_count) {
		tpu_jobs_clear(&jobs);
		head->job_has_ended = true;
		return tpu_fail(trouble, TPU_NOT_FOUND, "job %u has ended", head->job.id);
	}
	head->job.end_time = own->end_time;
	head->job.time_limit_minutes = own->time_limit_minutes;
	head->order.minutes = tpu_time_limit_left(&head->time_limit, &head->job);
	tpu_head_answer(head, &jobs, trouble);
	status = tpu_slices_look(&head->roster, &head->order, &jobs, trouble);
	tpu_gang_look(&head->gang, &head->roster, &head->order, &jobs);
	tpu_time_limit_follow(&head->time_limit, &head->order, &jobs, trouble);
	if (port && head->roster.phase == TPU_ROSTER_STARTING)
		tpu_readiness_look(&head->readiness, &head->roster, port, trouble);
	tpu_jobs_clear(&jobs);
	return status;
}

/* At the limit the slices end too, and Slurm leaves the command only KillWait. */
static void warn_of_limit(struct tpu_head *head)
{
	if (!head->command.pid || head->told_to_end ||
	    !tpu_time_limit_is_near(&head->time_limit, &head->job))
		return;
	fprintf(stderr, "tpuslice: the time limit is in %ld s, so the command gets SIGTERM\n",
		(long)(head->job.end_time - time(NULL)));
	kill(head->command.pid, SIGTERM);
	head->told_to_end = head->is_out_of_time = true;
}

/* Fails only for what ends the head. Other trouble is said once, and tried again. */
static enum tpu_status make_round(struct tpu_head *head, struct tpu_error *err)
{
	bool starting = head->roster.phase == TPU_ROSTER_STARTING;
	struct tpu_error trouble = { 0 };
	enum tpu_status seen = look(head, &trouble);

	if (seen == TPU_NOT_FOUND)
		return tpu_fail(err, seen, "%s", trouble.text);
	if (seen == TPU_OK && judge(head, err))
		return err->code;
	/* Of two heads that claimed one path at the same instant, one learns it here. */
	if (tpu_head_publish(head, &trouble) == TPU_NOT_NOW && starting)
		return tpu_fail(err, trouble.code, "%s", trouble.text);
	if (seen == TPU_OK) {
		warn_of_limit(head);
		tpu_fences_update(&head->fences, &head->order, &head->roster, &trouble);
		tpu_gang_submit(&head->gang, &head->roster, &head->order, &trouble);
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
	head->order.minutes = tpu_time_limit_left(&head->time_limit, &head->job);
	if (tpu_gang_submit(&head->gang, &head->roster, &head->order, err))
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

static bool takes_sigterm_within(time_t seconds)
{
	sigset_t term;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	return TEMP_FAILURE_RETRY(sigtimedwait(&term, NULL, &(struct timespec){ seconds, 0 })) > 0;
}

static void stop_command(struct tpu_head *head)
{
	if (tpu_child_runs(&head->command) && !head->told_to_end) {
		if (takes_sigterm_within(head->job_has_ended ? SIGNAL_DELAY_S : 0))
			pass_on(head, SIGTERM);
		else
			kill(head->command.pid, SIGTERM);
	}
	tpu_child_await(&head->command, head->time_limit.checkpoint_s);
}

/* So that the job ends as TIMEOUT, as its mail, its dependants and the accounts expect. */
static void wait_for_timeout(const struct tpu_head *head)
{
	time_t left_s = head->job.end_time - time(NULL);

	if (head->is_out_of_time && !head->job_has_ended && left_s >= 0 &&
	    left_s <= head->time_limit.checkpoint_s)
		takes_sigterm_within(left_s + TIMEOUT_DELAY_S);
}

int tpu_head_close(struct tpu_head *head, enum tpu_status status, const struct tpu_error *err)
{
	int exit_status = status == TPU_OK ? head->command.exit_status : (int)tpu_cli_fail(err);

	/* In this order, so that the command can still save its state. */
	stop_command(head);
	tpu_readiness_close(&head->readiness);
	tpu_fences_close(&head->fences);
	tpu_guardian_finish(&head->guardian);
	while (head->n_services)
		tpu_child_stop(&head->services[--head->n_services], STOP_GRACE_S);
	wait_for_timeout(head);
	tpu_roster_clear(&head->roster);
	tpu_job_clear(&head->trial);
	tpu_job_clear(&head->job);
	free(head->members_file);
	free(head->published);
	return exit_status;
}
