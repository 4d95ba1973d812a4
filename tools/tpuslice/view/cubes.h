/* The partitions of the chosen cubes, in each form that status and map offer. */
#pragma once

#include "tools/tpuslice/view/view.h"

void tpu_draw_partition_table(struct tpu_view *view);
void tpu_draw_cubes_json(struct tpu_view *view);
void tpu_draw_cubes_html(struct tpu_view *view);

enum tpu_map_style {
	TPU_MAP_ROWS,    /* a line a cube, with its jobs and faults in words */
	TPU_MAP_COLUMNS, /* cubes side by side, a character a host */
	TPU_MAP_DENSE,   /* a character for two hosts */
	TPU_MAP_AUTO,    /* the first of those that fits the screen */
};

void tpu_draw_cubes_text(struct tpu_view *view, enum tpu_map_style style);
