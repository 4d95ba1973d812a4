/*
 * What ties a job to an elastic head: its comment, "tpuslice-head=v2:JOB:RESTART:PID:WORD". The
 * watcher cancels such a job when that attempt of the head's job is over. Version 1 has no word,
 * and also names the writer of a head's files.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TPU_TETHER_SLICE "slice"
/* Waits in the queue for the head's minimum, and gives the hosts that it gets to the slices. */
#define TPU_TETHER_GATE "gate"
/* The rest are messages on a slice. The head answers with TPU_TETHER_SLICE, or a refusal. */
#define TPU_TETHER_ASKED "alive?"
#define TPU_TETHER_RESIZE "resize="
#define TPU_TETHER_REFUSED "refused: "

struct tpu_tether {
	uint32_t job_id;
	uint32_t restart_count;
	uint32_t pid; /* tells two heads of one job apart */
};

struct tpu_tether_text {
	char text[384];
};

/* Version 1. */
struct tpu_tether_text tpu_tether_format(struct tpu_tether tether);
struct tpu_tether_text tpu_tether_say(struct tpu_tether tether, const char *word);

/* comment is a user's text, or NULL. */
bool tpu_tether_parse(const char *comment, struct tpu_tether *tether);

/* The word within comment, "" for version 1, or NULL unless it is tied to that head. */
const char *tpu_tether_word(const char *comment, struct tpu_tether head);
