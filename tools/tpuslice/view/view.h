/* What status and map share: choosing a pod or cube, the terminal, and --watch. */
#pragma once

#include "lib/client/snapshot/partition.h"
#include "tools/tpuslice/cli.h"

#define TPU_WATCH_OPTIONS(request)                                                                 \
	{ "watch", NULL, "redraw until interrupted", .flag = &(request)->watch },                  \
	{                                                                                          \
		"interval", "SECONDS", "between redraws (default 5)",                              \
			.number = &(request)->interval_s                                           \
	}
#define TPU_DEFAULT_INTERVAL_S 5

struct tpu_view {
	const struct tpu_snapshot *snapshot;
	const struct tpu_inventory *inventory;
	uint32_t first_pod;
	uint32_t end_pod;
	bool one_cube;
	uint32_t cube; /* if one_cube */

	uint32_t n_columns; /* of the screen; UINT32_MAX if there is no limit */
	uint32_t n_lines;
	bool colour;
	struct tpu_text out;
};

struct tpu_view_request {
	const char *name; /* of a pod, cube, fixed slice or host; NULL for all */
	bool watch;
	uint32_t interval_s;
	/* Appends to view->out, whose failed flag also stands for any other lack of memory. */
	void (*draw)(struct tpu_view *view, const void *settings);
	const void *settings;
};

enum tpu_exit tpu_view_run(const char *command, const struct tpu_view_request *request);

/* The chosen cubes of a chosen pod. */
uint32_t tpu_view_first_cube(const struct tpu_view *view, const struct tpu_pod *pod);
uint32_t tpu_view_end_cube(const struct tpu_view *view, const struct tpu_pod *pod);

/* Appends text in a style such as "1;31", if there is colour and style is not NULL. */
void tpu_view_paint(struct tpu_view *view, const char *style, const char *text);

/* Appends and releases value. */
void tpu_view_put_json(struct tpu_view *view, struct json_object *value);

/* Appends "12 (name) 4x4x8, ends in 1h05m". The job's name is in it as the user wrote it. */
void tpu_view_describe_job(const struct tpu_view *view, const struct tpu_job *job,
			   struct tpu_text *text);
