#include "tools/tpuslice/simulate/trace/source.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <tar.h>
#include <zlib.h>

#include "lib/base/text.h"

#define MAX_MEBIBYTES 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct tar_header {
	char name[100];
	char mode_and_owner[24];
	char size[12];
	char time_and_checksum[20];
	char type;
	char link[100];
	char magic[TMAGLEN];
	char rest[249];
};

static enum tpu_status inflate_file(const char *path, struct tpu_text *bytes, struct tpu_error *err)
{
	gzFile file = gzopen(path, "rbe");
	enum tpu_status status = TPU_OK;
	char block[BUFSIZ];
	int length;
	int cause;

	if (!file)
		return tpu_fail(err, TPU_IO, "cannot open: %s", strerror(errno));
	while (bytes->length >> 20 < MAX_MEBIBYTES &&
	       (length = gzread(file, block, sizeof(block))) > 0)
		tpu_text_append(bytes, block, length);
	gzerror(file, &cause);
	if (cause == Z_ERRNO)
		status = tpu_fail(err, TPU_IO, "cannot read: %s", strerror(errno));
	else if (cause != Z_OK)
		status = tpu_fail(err, TPU_BAD_INPUT, "the gzip data is damaged or cut short");
	else if (bytes->length >> 20 >= MAX_MEBIBYTES)
		status = tpu_fail(err, TPU_BAD_INPUT, "larger than %d MiB; replay a part of it",
				  MAX_MEBIBYTES);
	else if (!bytes->length)
		status = tpu_fail(err, TPU_BAD_INPUT, "the file is empty");
	gzclose(file);
	return status;
}

/* The byte after the text is overwritten. */
static enum tpu_status read_text(const char *name, char *text, size_t length,
				 tpu_source_reader *read, void *context, struct tpu_error *err)
{
	if (memchr(text, '\0', length))
		return tpu_fail(err, TPU_BAD_INPUT, "binary or UTF-16 data; save it as UTF-8 text");
	text[length] = '\0';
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

static bool is_tar_header(const char *bytes, size_t length)
{
	return length >= sizeof(struct tar_header) &&
	       memcmp(((const struct tar_header *)bytes)->magic, TMAGIC, strlen(TMAGIC)) == 0;
}

static enum tpu_status read_archive(char *bytes, size_t length, tpu_source_reader *read,
				    void *context, struct tpu_error *err)
{
	const size_t block = sizeof(struct tar_header);
	bool found = false;

	while (is_tar_header(bytes, length)) {
		struct tar_header header = *(struct tar_header *)bytes;
		size_t size;
		size_t stride;

		header.name[sizeof(header.name) - 1] = '\0';
		header.size[sizeof(header.size) - 1] = '\0';
		size = strtoull(header.size, NULL, 8);
		stride = block + (size + block - 1) / block * block;
		if (size > length || stride > length)
			break;
		if ((header.type == REGTYPE || header.type == AREGTYPE) &&
		    is_named_like_trace(header.name)) {
			char following = bytes[block + size];

			if (read_text(header.name, bytes + block, size, read, context, err))
				return tpu_error_prefix(err, "%s", header.name);
			bytes[block + size] = following;
			found = true;
		}
		bytes += stride;
		length -= stride;
	}
	if (length < block || bytes[0])
		return tpu_fail(err, TPU_BAD_INPUT, "the tar archive is damaged or cut short");
	if (!found)
		return tpu_fail(err, TPU_BAD_INPUT,
				"the archive holds no .csv, .tsv, .swf or .json file");
	return TPU_OK;
}

enum tpu_status tpu_source_read(const char *path, tpu_source_reader *read, void *context,
				struct tpu_error *err)
{
	struct tpu_text bytes = { 0 };
	enum tpu_status status = inflate_file(path, &bytes, err);

	if (status == TPU_OK && is_tar_header(bytes.data, bytes.length))
		status = read_archive(bytes.data, bytes.length, read, context, err);
	else if (status == TPU_OK)
		status = read_text(path, bytes.data, bytes.length, read, context, err);
	tpu_text_clear(&bytes);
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
