/*
 * The files of the event log, from new to old: events.log, events.log.1, and those named after the
 * time of their last line. Any number of programs may write, read and rotate at once.
 */
#pragma once

#include <stdio.h>

#include "lib/reconcile/event.h"

#define TPU_EVENT_LOG "events.log"

/* fd is events.log, open for appending. A line is written whole or not at all. */
bool tpu_event_files_append(const char *directory, int fd, const char *line);

/*
 * Removes the files whose events are all older than keep_s. Returns how many more had to go since
 * the disk, on which Slurm saves its state, is nearly full.
 */
size_t tpu_event_files_prune(const char *directory, uint32_t keep_s);

/* It stays true when files are renamed. */
struct tpu_event_place {
	uint64_t inode;
	int64_t offset;
};

struct tpu_event_reader {
	const char *directory;
	struct tpu_event_file *files; /* oldest first, as they were last listed */
	size_t n_files;
	FILE *stream;
	struct tpu_event_place place; /* after the latest event */
	char *line;
	size_t line_size;
	struct tpu_error error; /* why reading stopped early, if it did */
};

/*
 * Starts with the first file that may hold an event of that time or later, and at the latest with
 * events.log.1. The caller always closes the reader.
 */
enum tpu_status tpu_event_reader_open(struct tpu_event_reader *reader, const char *directory,
				      time_t since, struct tpu_error *err);

/* Goes to a place that a reader has had; to the end of the log if that place is gone, or NULL. */
void tpu_event_reader_seek(struct tpu_event_reader *reader, const struct tpu_event_place *place);

/* False at the end; a later call finds what has been added. The event lasts until the next call. */
bool tpu_event_reader_next(struct tpu_event_reader *reader, struct tpu_event *event);

void tpu_event_reader_close(struct tpu_event_reader *reader);
