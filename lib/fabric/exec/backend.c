/*
 * Fabric=exec: a site's own program forms the slices.
 *
 * The program outlives a former that is killed, and a deform must not overtake it. So its request
 * is a locked file named after each owner, and that open file is its standard input: the lock lasts
 * exactly as long as the program does.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/fabric/exec/protocol.h"
#include "lib/fabric/poll.h"

struct exec {
	struct tpu_exec_program program;
	char *directory;
};

static enum tpu_status create(const struct tpu_config *config, const char *state_directory,
			      void **self, struct tpu_error *err)
{
	struct exec *exec;

	if (!config->fabric_program)
		return tpu_fail(err, TPU_BAD_INPUT, "Fabric=exec needs FabricProgram");
	exec = tpu_alloc(1, sizeof(*exec));
	exec->directory = tpu_format("%s/operations", state_directory);
	exec->program = (struct tpu_exec_program){ config->fabric_program, &config->inventory };
	*self = exec;
	return TPU_OK;
}

static void destroy(void *self)
{
	struct exec *exec = self;

	free(exec->directory);
	free(exec);
}

static char *request_path(const struct exec *exec, const struct tpu_slice *slice)
{
	return tpu_format("%s/%s.request", exec->directory, slice->owner);
}

static enum tpu_status await_unlocked(const char *path, int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_poll poll = tpu_poll_start(deadline_ms);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool unlocked;

	if (fd < 0)
		return errno == ENOENT
			       ? TPU_OK
			       : tpu_fail(err, TPU_IO, "cannot open %s: %s", path, strerror(errno));
	while (!(unlocked = flock(fd, LOCK_EX | LOCK_NB) == 0) && tpu_poll_pause(&poll))
		;
	close(fd);
	if (!unlocked)
		return tpu_fail(err, TPU_TIMEOUT, "the program that reads %s is still running",
				path);
	unlink(path);
	return TPU_OK;
}

/* Waits until no program is forming these slices, and removes their request files. */
static enum tpu_status retire_requests(const struct exec *exec, const struct tpu_slice *slices,
				       size_t n_slices, int64_t deadline_ms, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	for (size_t i = 0; i < n_slices && status == TPU_OK; i++) {
		char *path = request_path(exec, &slices[i]);

		status = await_unlocked(path, deadline_ms, err);
		free(path);
	}
	return status;
}

/* The caller closes *fd if it is not negative. */
static enum tpu_status file_request(const struct exec *exec, const struct tpu_slice *slices,
				    size_t n_slices, struct json_object *request, int *fd,
				    struct tpu_error *err)
{
	const char *text = tpu_json_text(request);
	char *path = request_path(exec, slices);
	enum tpu_status status = TPU_OK;

	/* On a full disk it goes unnoted, and a slice that arrives late is an orphan for the
	 * watcher. */
	if (tpu_directory_make(exec->directory, 0700, NULL) != TPU_OK ||
	    tpu_file_replace(path, text, 0600, NULL) != TPU_OK) {
		free(path);
		return TPU_OK;
	}
	if ((*fd = open(path, O_RDWR | O_CLOEXEC)) < 0 || flock(*fd, LOCK_EX | LOCK_NB) != 0)
		status = tpu_fail(err, TPU_IO, "cannot lock %s: %s", path, strerror(errno));
	for (size_t i = 1; i < n_slices && status == TPU_OK; i++) {
		char *alias = request_path(exec, &slices[i]);

		if (link(path, alias) != 0 && errno != ENOSPC && errno != EDQUOT)
			status = tpu_fail(err, TPU_IO, "cannot link %s: %s", path, strerror(errno));
		free(alias);
	}
	free(path);
	return status;
}

static enum tpu_status ask_to_form(const struct exec *exec, const struct tpu_slice *slices,
				   size_t n_slices, int64_t deadline_ms, uint16_t *suspects,
				   struct tpu_error *err)
{
	struct json_object *request =
		tpu_exec_request(&exec->program, slices, n_slices, deadline_ms);
	struct json_object *reply = NULL, *blamed;
	int fd = -1;
	enum tpu_status status = file_request(exec, slices, n_slices, request, &fd, err);

	if (status == TPU_OK)
		status = tpu_exec_ask(&exec->program, "form", json_object_get(request), fd,
				      deadline_ms, &reply, err);
	if (fd >= 0) {
		/* What the program left running may still share the file, but not the lock. */
		flock(fd, LOCK_UN);
		close(fd);
		retire_requests(exec, slices, n_slices, deadline_ms, &(struct tpu_error){ 0 });
	}
	blamed = tpu_json_member(reply, "blamed", json_type_array);
	for (size_t i = 0; status == TPU_HARDWARE && i < tpu_json_length(blamed); i++) {
		uint32_t host = tpu_exec_host(&exec->program, json_object_array_get_idx(blamed, i));

		if (host != TPU_NO_HOST)
			suspects[host / TPU_CUBE_HOSTS] |= 1U << host % TPU_CUBE_HOSTS;
	}
	json_object_put(reply);
	json_object_put(request);
	return status;
}

/* Says TPU_TIMEOUT for "not yet". seen is NULL for a slice that is not there. */
typedef enum tpu_status goal_check(const struct tpu_slice *slice, const struct tpu_seen_slice *seen,
				   struct tpu_error *err);

static enum tpu_status check_active(const struct tpu_slice *slice,
				    const struct tpu_seen_slice *seen, struct tpu_error *err)
{
	return tpu_check_formed(slice, seen ? seen->state : TPU_SLICE_ABSENT,
				seen ? seen->message : "", err);
}

static enum tpu_status check_gone(const struct tpu_slice *slice, const struct tpu_seen_slice *seen,
				  struct tpu_error *err)
{
	return seen ? tpu_fail(err, TPU_TIMEOUT, "%s was not deformed in time", slice->owner)
		    : TPU_OK;
}

static enum tpu_status await_goal(const struct exec *exec, const struct tpu_slice *slices,
				  size_t n_slices, goal_check *check, int64_t deadline_ms,
				  struct tpu_error *err)
{
	struct tpu_poll poll = tpu_poll_start(deadline_ms);
	enum tpu_status status;
	bool answered;

	do {
		struct tpu_survey survey;

		status = tpu_exec_survey_slices(&exec->program, slices, n_slices, deadline_ms,
						&survey, err);
		answered = status == TPU_OK;
		for (size_t i = 0; answered && i < n_slices && (!status || status == TPU_TIMEOUT);
		     i++) {
			struct tpu_error next;

			if (check(&slices[i], tpu_survey_find(&survey, slices[i].owner), &next))
				status = tpu_pass_error(&next, err);
		}
		tpu_survey_clear(&survey);
	} while ((status == TPU_TIMEOUT || !answered) && tpu_poll_pause(&poll));
	return status;
}

static enum tpu_status form(void *self, const struct tpu_slice *slices, size_t n_slices,
			    int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err)
{
	enum tpu_status status = retire_requests(self, slices, n_slices, deadline_ms, err);

	if (status == TPU_OK)
		status = ask_to_form(self, slices, n_slices, deadline_ms, suspects, err);
	return status ? status : await_goal(self, slices, n_slices, check_active, deadline_ms, err);
}

/* For an action whose reply says nothing but whether it was refused. */
static enum tpu_status order(const struct exec *exec, const char *action,
			     struct json_object *request, int64_t deadline_ms,
			     struct tpu_error *err)
{
	struct json_object *reply;
	enum tpu_status status =
		tpu_exec_ask(&exec->program, action, request, 0, deadline_ms, &reply, err);

	json_object_put(reply);
	return status == TPU_HARDWARE ? (err->code = TPU_IO) : status;
}

static enum tpu_status deform(void *self, const struct tpu_slice *slices, size_t n_slices,
			      int64_t deadline_ms, struct tpu_error *err)
{
	struct exec *exec = self;
	enum tpu_status status = retire_requests(exec, slices, n_slices, deadline_ms, err);

	if (status == TPU_OK)
		status = order(exec, "deform",
			       tpu_exec_request(&exec->program, slices, n_slices, deadline_ms),
			       deadline_ms, err);
	return status ? status : await_goal(exec, slices, n_slices, check_gone, deadline_ms, err);
}

static enum tpu_status probe(void *self, const struct tpu_slice *slice, int64_t deadline_ms,
			     enum tpu_slice_state *state, struct tpu_error *err)
{
	struct exec *exec = self;
	struct tpu_survey survey;
	enum tpu_status status =
		tpu_exec_survey_slices(&exec->program, slice, 1, deadline_ms, &survey, err);
	const struct tpu_seen_slice *seen = tpu_survey_find(&survey, slice->owner);

	if (status == TPU_OK)
		*state = seen ? seen->state : TPU_SLICE_ABSENT;
	tpu_survey_clear(&survey);
	return status;
}

static enum tpu_status survey(void *self, const uint32_t *cubes, size_t n_cubes,
			      int64_t deadline_ms, struct tpu_survey *result, struct tpu_error *err)
{
	struct exec *exec = self;

	return tpu_exec_survey(&exec->program, cubes, n_cubes, deadline_ms, result, err);
}

static enum tpu_status report_fault(void *self, struct tpu_fault_report *report,
				    int64_t deadline_ms, struct tpu_error *err)
{
	struct exec *exec = self;
	const struct tpu_inventory *inventory = exec->program.inventory;
	const struct tpu_slice subject = {
		.pod = tpu_inventory_pod_of(inventory, report->host),
		.hosts = &report->host,
		.n_hosts = 1,
	};
	struct json_object *request = tpu_exec_request(&exec->program, NULL, 0, deadline_ms);

	tpu_exec_describe_hosts(&exec->program, &subject, request);
	tpu_json_set_string(request, "description", report->description);
	tpu_json_set_string(request, "behavior", report->behavior);
	return order(exec, "report-fault", request, deadline_ms, err);
}

const struct tpu_backend tpu_exec_backend = {
	.create = create,
	.destroy = destroy,
	.form = form,
	.deform = deform,
	.probe = probe,
	.survey = survey,
	.report_fault = report_fault,
};
