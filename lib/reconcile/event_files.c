#include "lib/reconcile/event_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/array.h"

#define PREVIOUS TPU_EVENT_LOG ".1"
#define DATED TPU_EVENT_LOG ".%Y%m%dT%H%M%SZ"
#define MAX_BYTES (8 << 20)
#define LEAST_FREE_BYTES (256 << 20)
/* A file goes when its newest event is too old, so none may span much of the time to keep. */
#define FILES_PER_RETENTION 4

struct tpu_event_file {
	char name[sizeof(TPU_EVENT_LOG ".20270131T180000Z")];
	uint64_t inode;
	time_t changed;
};

static bool is_dated(const char *name)
{
	struct tm fields;
	const char *rest = strptime(name, DATED, &fields);

	return rest && !*rest;
}

static int rank_of(const char *name)
{
	return strcmp(name, TPU_EVENT_LOG) == 0 ? 2 : strcmp(name, PREVIOUS) == 0;
}

static int compare_files(const void *left, const void *right)
{
	const char *a = ((const struct tpu_event_file *)left)->name;
	const char *b = ((const struct tpu_event_file *)right)->name;

	return rank_of(a) != rank_of(b) ? rank_of(a) - rank_of(b) : strcmp(a, b);
}

static bool list_files(struct tpu_event_reader *reader)
{
	DIR *listing = opendir(reader->directory);
	const struct dirent *entry;
	size_t capacity = reader->n_files;

	if (!listing)
		return false;
	reader->n_files = 0;
	while ((entry = readdir(listing))) {
		struct tpu_event_file file;
		struct stat status;

		if (!(rank_of(entry->d_name) || is_dated(entry->d_name)) ||
		    !tpu_copy(file.name, sizeof(file.name), entry->d_name) ||
		    fstatat(dirfd(listing), file.name, &status, 0) != 0 || !S_ISREG(status.st_mode))
			continue;
		file.inode = status.st_ino;
		file.changed = status.st_mtime;
		tpu_array_reserve(&reader->files, &capacity, reader->n_files + 1);
		reader->files[reader->n_files++] = file;
	}
	closedir(listing);
	if (reader->n_files)
		qsort(reader->files, reader->n_files, sizeof(*reader->files), compare_files);
	return true;
}

/* Of several writers, only the one that holds the lock and still sees its own file renames it. */
static void rotate(const char *path, int fd)
{
	int directory = open(path, O_DIRECTORY | O_CLOEXEC);
	struct stat own, named;

	if (directory >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &own) == 0 &&
	    fstatat(directory, TPU_EVENT_LOG, &named, 0) == 0 && own.st_ino == named.st_ino) {
		if (fstatat(directory, PREVIOUS, &named, 0) == 0) {
			struct tpu_event_file dated;
			struct tm fields;

			do {
				strftime(dated.name, sizeof(dated.name), DATED,
					 gmtime_r(&named.st_mtime, &fields));
				named.st_mtime++;
			} while (faccessat(directory, dated.name, F_OK, 0) == 0);
			renameat(directory, PREVIOUS, directory, dated.name);
		}
		renameat(directory, TPU_EVENT_LOG, directory, PREVIOUS);
	}
	if (directory >= 0)
		close(directory);
}

bool tpu_event_files_append(const char *directory, int fd, const char *line)
{
	ssize_t n_written = write(fd, line, strlen(line));
	off_t end = lseek(fd, 0, SEEK_CUR);

	if (n_written == (ssize_t)strlen(line)) {
		if (end >= MAX_BYTES)
			rotate(directory, fd);
		return true;
	}
	/* The disk is full, and half a line would spoil the next. */
	if (n_written > 0 && lseek(fd, 0, SEEK_END) == end)
		(void)!ftruncate(fd, end - n_written);
	return false;
}

/* n_files if there is none. */
static size_t find_file(const struct tpu_event_reader *reader, uint64_t inode)
{
	size_t index = 0;

	while (index < reader->n_files && reader->files[index].inode != inode)
		index++;
	return index;
}

/* Looks again if the file has been renamed since it was listed. */
static bool open_file(struct tpu_event_reader *reader, uint64_t inode)
{
	for (int n_tries = 0; n_tries < 3; n_tries++, list_files(reader)) {
		size_t index = find_file(reader, inode);
		struct stat status;
		FILE *stream;
		char *path;

		if (index == reader->n_files)
			return false;
		path = tpu_format("%s/%s", reader->directory, reader->files[index].name);
		stream = fopen(path, "re");
		if (!stream && errno != ENOENT)
			tpu_error_set(&reader->error, TPU_IO, "cannot read %s: %s", path,
				      strerror(errno));
		free(path);
		if (stream && fstat(fileno(stream), &status) == 0 && status.st_ino == inode) {
			if (reader->stream)
				fclose(reader->stream);
			reader->stream = stream;
			reader->place = (struct tpu_event_place){ .inode = inode };
			return true;
		}
		if (stream)
			fclose(stream);
	}
	return false;
}

enum tpu_status tpu_event_reader_open(struct tpu_event_reader *reader, const char *directory,
				      time_t since, struct tpu_error *err)
{
	size_t first = 0;

	*reader = (struct tpu_event_reader){ .directory = directory };
	if (!list_files(reader) || access(directory, X_OK) != 0)
		return tpu_fail(err, TPU_IO, "cannot read %s: %s", directory, strerror(errno));
	while (first < reader->n_files && !rank_of(reader->files[first].name) &&
	       reader->files[first].changed < since)
		first++;
	if (first < reader->n_files)
		open_file(reader, reader->files[first].inode);
	return reader->error.code ? tpu_fail(err, TPU_IO, "%s", reader->error.text) : TPU_OK;
}

void tpu_event_reader_seek(struct tpu_event_reader *reader, const struct tpu_event_place *place)
{
	/* There was no log yet. */
	if (place && !place->inode)
		return;
	if (place && open_file(reader, place->inode))
		fseeko(reader->stream, place->offset, SEEK_SET);
	else if (reader->n_files && open_file(reader, reader->files[reader->n_files - 1].inode))
		fseeko(reader->stream, 0, SEEK_END);
	if (reader->stream)
		reader->place.offset = ftello(reader->stream);
}

/* A line that lacks its end is still being written, and is left for later. */
static bool read_line(struct tpu_event_reader *reader)
{
	ssize_t length =
		reader->stream ? getline(&reader->line, &reader->line_size, reader->stream) : 0;
	struct stat status;

	if (length > 0 && reader->line[length - 1] == '\n') {
		reader->place.offset += length;
		reader->line[length - 1 - (length > 1 && reader->line[length - 2] == '\r')] = '\0';
		return true;
	}
	if (!reader->stream)
		return false;
	/* Someone has emptied the file. */
	if (fstat(fileno(reader->stream), &status) == 0 && status.st_size < reader->place.offset)
		reader->place.offset = 0;
	fseeko(reader->stream, reader->place.offset, SEEK_SET);
	return false;
}

/* 0 for none. If the reader's own file has been removed, so have all before it. */
static uint64_t following_file(struct tpu_event_reader *reader)
{
	size_t index = find_file(reader, reader->place.inode);

	if (index + 1 >= reader->n_files) {
		list_files(reader);
		index = find_file(reader, reader->place.inode);
	}
	if (index == reader->n_files)
		return reader->n_files ? reader->files[0].inode : 0;
	return index + 1 < reader->n_files ? reader->files[index + 1].inode : 0;
}

bool tpu_event_reader_next(struct tpu_event_reader *reader, struct tpu_event *event)
{
	for (;;) {
		if (!read_line(reader)) {
			uint64_t following = following_file(reader);

			/* Its last lines may have come just before it was renamed. */
			if (!following || !read_line(reader)) {
				if (following && open_file(reader, following))
					continue;
				return false;
			}
		}
		if (tpu_event_parse(reader->line, event))
			return true;
	}
}

void tpu_event_reader_close(struct tpu_event_reader *reader)
{
	if (reader->stream)
		fclose(reader->stream);
	free(reader->files);
	free(reader->line);
	*reader = (struct tpu_event_reader){ 0 };
}

static bool is_nearly_full(const char *directory)
{
	struct statvfs disk;

	return statvfs(directory, &disk) == 0 && disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES;
}

size_t tpu_event_files_prune(const char *directory, uint32_t keep_s)
{
	struct tpu_event_reader reader = { .directory = directory };
	time_t now = time(NULL);
	struct tpu_event first;
	size_t n_early = 0;

	list_files(&reader);
	for (size_t i = 0; i < reader.n_files; i++) {
		struct tpu_event_file file = reader.files[i];
		char *path = tpu_format("%s/%s", directory, file.name);

		if (strcmp(file.name, TPU_EVENT_LOG) == 0) {
			if (open_file(&reader, file.inode) &&
			    tpu_event_reader_next(&reader, &first) &&
			    first.time < now - keep_s / FILES_PER_RETENTION)
				rotate(directory, fileno(reader.stream));
		} else if (file.changed < now - keep_s) {
			unlink(path);
		} else if (!rank_of(file.name) && is_nearly_full(directory)) {
			n_early += unlink(path) == 0;
		}
		free(path);
	}
	tpu_event_reader_close(&reader);
	return n_early;
}
