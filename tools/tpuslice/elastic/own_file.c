#include "tools/tpuslice/elastic/own_file.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/client/job.h"
#include "tools/tpuslice/elastic/pathways.h"
#include "tools/tpuslice/elastic/roster.h"

static bool is_membership(const char *text, size_t length, struct tpu_tether *writer)
{
	struct json_object *document = NULL;
	const struct json_object *head;
	bool matches;

	tpu_json_parse(text, length, &document, NULL);
	head = tpu_json_member(document, "head", json_type_object);
	*writer = (struct tpu_tether){ (uint32_t)tpu_json_int(head, "job", 0),
				       (uint32_t)tpu_json_int(head, "restart_count", 0),
				       (uint32_t)tpu_json_int(head, "pid", 0) };
	matches = tpu_json_int(document, "v", 0) == TPU_MEMBERS_VERSION && writer->job_id &&
		  writer->pid && tpu_json_member(document, "slices", json_type_array);
	json_object_put(document);
	return matches;
}

/* A line more makes it the user's. One without a tether counts as left behind. */
static bool is_environment(char *text, struct tpu_tether *writer)
{
	size_t n_lines = 0;

	*writer = (struct tpu_tether){ 0 };
	if (!tpu_starts_with(text, TPU_ENV_FILE_TITLE))
		return false;
	text += strlen(TPU_ENV_FILE_TITLE);
	if (tpu_starts_with(text, "# ") && !tpu_tether_parse(strsep(&text, "\n") + 2, writer))
		return false;
	for (; text && *text; n_lines++)
		strsep(&text, "\n");
	return n_lines == TPU_PATHWAYS_CLIENT_VARIABLES;
}

static enum tpu_status read_writer(const char *path, struct tpu_tether *writer,
				   struct tpu_error *err)
{
	struct stat file;
	bool ours = false;

	if (lstat(path, &file) != 0)
		return tpu_fail(err, errno == ENOENT ? TPU_NOT_FOUND : TPU_IO, "cannot use %s: %s",
				path, strerror(errno));
	if (S_ISREG(file.st_mode) && file.st_size <= TPU_MEMBERS_MAX_BYTES) {
		size_t length;
		char *text;
		enum tpu_status status =
			tpu_file_read(path, TPU_MEMBERS_MAX_BYTES, &text, &length, err);

		if (status != TPU_OK)
			return status;
		ours = is_membership(text, length, writer) || is_environment(text, writer);
		free(text);
	}
	if (ours)
		return TPU_OK;
	return tpu_fail(err, TPU_CONFLICT,
			"%s exists, and no head wrote it; remove it, or name another file", path);
}

static bool share_attempt(struct tpu_tether a, struct tpu_tether b)
{
	return a.job_id == b.job_id && a.restart_count == b.restart_count;
}

/* TPU_NOT_FOUND if the writer has ended. */
static enum tpu_status find_writer(struct tpu_tether writer, struct tpu_tether self,
				   struct tpu_error *err)
{
	enum tpu_status status;
	struct tpu_job job;

	if (!writer.job_id)
		return TPU_NOT_FOUND;
	if (share_attempt(writer, self))
		return kill((pid_t)writer.pid, 0) == 0 ? TPU_OK : TPU_NOT_FOUND;
	status = tpu_job_load_attempt(writer.job_id, writer.restart_count, &job, err);
	if (status == TPU_OK)
		tpu_job_clear(&job);
	return status;
}

static enum tpu_status refuse_shared(const char *path, struct tpu_tether writer,
				     struct tpu_error *err)
{
	return tpu_fail(err, TPU_NOT_NOW,
			"a head in job %u keeps %s; name another with --members or --env-file",
			writer.job_id, path);
}

enum tpu_status tpu_own_file_claim(const char *path, struct tpu_tether self, struct tpu_error *err)
{
	struct tpu_tether writer;
	enum tpu_status status = path ? read_writer(path, &writer, err) : TPU_NOT_FOUND;

	if (status != TPU_OK)
		return status == TPU_NOT_FOUND ? TPU_OK : status;
	status = find_writer(writer, self, err);
	if (status != TPU_NOT_FOUND)
		return status == TPU_OK ? refuse_shared(path, writer, err) : status;
	if (unlink(path) != 0 && errno != ENOENT)
		return tpu_fail(err, TPU_IO, "cannot remove %s: %s", path, strerror(errno));
	return TPU_OK;
}

/* TPU_OK if self wrote what is at path. */
static enum tpu_status check_own(const char *path, struct tpu_tether self, struct tpu_error *err)
{
	struct tpu_tether writer;
	enum tpu_status status = read_writer(path, &writer, err);

	if (status != TPU_OK || (share_attempt(writer, self) && writer.pid == self.pid))
		return status;
	return refuse_shared(path, writer, err);
}

enum tpu_status tpu_own_file_write(const char *path, const char *contents, struct tpu_tether self,
				   struct tpu_error *err)
{
	struct tpu_error found;
	enum tpu_status status = check_own(path, self, &found);

	if (status != TPU_OK && status != TPU_NOT_FOUND)
		return tpu_fail(err, status, "%s", found.text);
	return tpu_file_replace(path, contents, tpu_mode_under_umask(0644), err);
}

void tpu_own_file_remove(const char *path, struct tpu_tether self)
{
	if (check_own(path, self, NULL) == TPU_OK)
		unlink(path);
}
