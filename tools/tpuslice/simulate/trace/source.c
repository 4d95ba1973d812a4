#include "tools/tpuslice/simulate/trace/source.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/text.h"

#define MAX_MEBIBYTES 1024
#define MAX_MILLION_LINES 10
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static enum tpu_status fail_to_read(struct archive *archive, struct tpu_error *err)
{
	bool is_tar = (archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;

	return tpu_fail(err, TPU_BAD_INPUT, "the %s is damaged or cut short",
			is_tar ? "tar archive" : "gzip data");
}

/* CR alone ends a line too. */
static size_t count_lines(const char *block, size_t length)
{
	size_t n_feeds = 0;
	size_t n_returns = 0;

	for (size_t i = 0; i < length; i++) {
		n_feeds += block[i] == '\n';
		n_returns += block[i] == '\r';
	}
	return n_feeds > n_returns ? n_feeds : n_returns;
}

/* sacct --json takes hundreds of lines for a job. */
static bool is_json(const char *text)
{
	text += strspn(text, BYTE_ORDER_MARK " \t\r\n");
	return *text == '{' || *text == '[';
}

/* *n_lines counts over all the members of an archive. */
static enum tpu_status read_bytes(struct archive *archive, struct tpu_text *bytes, size_t *n_lines,
				  struct tpu_error *err)
{
	bool counts_lines = true;
	char block[BUFSIZ];
	ssize_t length;

	while ((length = archive_read_data(archive, block, sizeof(block))) > 0) {
		tpu_text_append(bytes, block, length);
		if (bytes->length == (size_t)length)
			counts_lines = !is_json(bytes->data);
		*n_lines += counts_lines ? count_lines(block, length) : 0;
		if (*n_lines > (size_t)MAX_MILLION_LINES * 1000000)
			return tpu_fail(err, TPU_BAD_INPUT,
					"more than %d million lines; replay a part of it",
					MAX_MILLION_LINES);
		if (archive_filter_bytes(archive, 0) >> 20 >= MAX_MEBIBYTES ||
		    bytes->length >> 20 >= MAX_MEBIBYTES)
			return tpu_fail(err, TPU_BAD_INPUT,
					"larger than %d MiB; replay a part of it", MAX_MEBIBYTES);
	}
	return length < 0 ? fail_to_read(archive, err) : TPU_OK;
}

static enum tpu_status read_text(const char *name, const struct tpu_text *bytes,
				 tpu_source_reader *read, void *context, struct tpu_error *err)
{
	char *text = bytes->data;

	if (!bytes->length)
		return tpu_fail(err, TPU_BAD_INPUT, "the file is empty");
	if (memchr(text, '\0', bytes->length))
		return tpu_fail(err, TPU_BAD_INPUT, "binary or UTF-16 data; save it as UTF-8 text");
	if (tpu_starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	return read(name, text, context, err);
}

/* Archives also carry licences, and the hidden twin that macOS gives each file. */
static bool is_named_like_trace(const char *name)
{
	static const char *const endings[] = { ".csv", ".tsv", ".swf", ".json" };
	const char *ending = strrchr(name, '.');

	for (size_t i = 0; ending && i < TPU_COUNT(endings); i++) {
		if (strcasecmp(ending, endings[i]) == 0)
			return basename(name)[0] != '.';
	}
	return false;
}

static enum tpu_status read_members(struct archive *archive, const char *path,
				    tpu_source_reader *read, void *context, struct tpu_error *err)
{
	struct archive_entry *member;
	bool found = false;
	size_t n_lines = 0;
	int result;

	while ((result = archive_read_next_header(archive, &member)) == ARCHIVE_OK ||
	       result == ARCHIVE_WARN) {
		bool is_plain = archive_format(archive) == ARCHIVE_FORMAT_RAW;
		const char *name = is_plain ? path : archive_entry_pathname(member);
		struct tpu_text bytes = { 0 };
		enum tpu_status status;

		if (!is_plain && (!name || archive_entry_filetype(member) != AE_IFREG ||
				  !is_named_like_trace(name)))
			continue;
		status = read_bytes(archive, &bytes, &n_lines, err);
		if (status == TPU_OK && (status = read_text(name, &bytes, read, context, err)) &&
		    !is_plain)
			tpu_error_prefix(err, "%s", name);
		tpu_text_clear(&bytes);
		if (status != TPU_OK)
			return status;
		found = true;
	}
	if (result != ARCHIVE_EOF)
		return fail_to_read(archive, err);
	if (archive_format(archive) == ARCHIVE_FORMAT_EMPTY)
		return tpu_fail(err, TPU_BAD_INPUT, "the file is empty");
	return found ? TPU_OK
		     : tpu_fail(err, TPU_BAD_INPUT,
				"the archive holds no .csv, .tsv, .swf or .json file");
}

enum tpu_status tpu_source_read(const char *path, tpu_source_reader *read, void *context,
				struct tpu_error *err)
{
	struct archive *archive = tpu_allocated(archive_read_new());
	enum tpu_status status;

	archive_read_support_filter_gzip(archive);
	archive_read_support_format_tar(archive);
	archive_read_support_format_raw(archive);
	archive_read_support_format_empty(archive);
	if (archive_read_open_filename(archive, path, BUFSIZ) == ARCHIVE_OK)
		status = read_members(archive, path, read, context, err);
	else if (archive_errno(archive) > 0 && archive_errno(archive) != EILSEQ)
		status = tpu_fail(err, TPU_IO, "cannot open: %s", strerror(archive_errno(archive)));
	else
		status = fail_to_read(archive, err);
	archive_read_free(archive);
	return status == TPU_OK ? TPU_OK : tpu_error_prefix(err, "%s", path);
}

char *tpu_lines_next(struct tpu_lines *lines)
{
	char *line = lines->rest;
	char *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	lines->rest = end + (tpu_starts_with(end, "\r\n") ? 2 : *end != '\0');
	lines->number++;
	*end = '\0';
	return line;
}

bool tpu_parse_decimal(const char *text, double *value)
{
	char *end;

	*value = strtod(text, &end);
	return end != text && !*end && isfinite(*value) && !strpbrk(text, "xX");
}
