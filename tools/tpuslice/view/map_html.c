/* The map as one web page, with no script and nothing to fetch. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/client/snapshot/capacity.h"
#include "tools/tpuslice/view/cubes.h"

#define HUE_STEP 47
#define FIRST_HUE 185 /* jobs range from cyan to purple, clear of the colours of health */
#define N_HUES 115

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" "
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<style>\n"
	":root { color-scheme: light dark; font: 13px system-ui, sans-serif }\n"
	"body { margin: 12px 16px }\n"
	"h1, h2 { font-size: 17px; margin: 8px 0 } h2 { font-size: 15px }\n"
	"small { font-size: 13px; font-weight: normal; opacity: .7; margin-left: 8px }\n"
	".pod { display: grid; gap: 4px 8px; "
	"grid-template-columns: repeat(auto-fill, minmax(80px, 1fr)) }\n"
	".few { gap: 12px; grid-template-columns: repeat(auto-fill, minmax(280px, 1fr)) }\n"
	".cube { display: grid; gap: 1px; grid-template-columns: repeat(16, 1fr); "
	"align-content: start }\n"
	".cube b { grid-column: 1 / -1; font-size: 11px; overflow: hidden; white-space: nowrap }\n"
	"i { height: 7px; overflow: hidden; font: 0 sans-serif; text-align: center; color: #fff }\n"
	".few i { height: 18px; font: 10px/18px sans-serif } .few .n1 { font-size: 0 }\n"
	"i:hover { outline: 2px solid CanvasText }\n"
	"p i { display: inline-block; width: 18px; height: 11px; margin: 0 4px 0 0 }\n"
	"p span { margin-right: 12px; white-space: nowrap }\n"
	".n2 { grid-column: span 2 } .n4 { grid-column: span 4 }\n"
	".n8 { grid-column: span 8 } .n16 { grid-column: span 16 }\n"
	".free { background: #9fd8a6 } .spare { background: #3f9152 }\n"
	".warm { background: #c9e265 } .kept { background: #d9a441 }\n"
	".reserved { background: #b5a482 } .foreign { background: #6b4f2a }\n"
	".mixed { background: #8884 } .releasing { background: #8a8f98 }\n"
	".running { background: hsl(var(--hue, 220) 55% 48%) }\n"
	".forming { background: hsl(var(--hue, 220) 70% 76%) }\n"
	".degraded { box-shadow: inset 0 -3px #f2c200 }\n"
	".maintenance { box-shadow: inset 0 -3px #f07c00 }\n"
	".drained { background: repeating-linear-gradient(135deg, #d92b2b 0 2px, #f7caca 0 4px) }\n"
	".down { background: #b00f1e } .absent { background: none; box-shadow: inset 0 0 0 1px "
	"#8886 }\n"
	"</style>\n";

static void put_tooltip(struct tpu_view *view, const struct tpu_partition *partition)
{
	const char *reason = tpu_partition_reason(view->snapshot, partition);
	char *hosts = tpu_partition_hosts(view->snapshot, partition);
	struct tpu_text text = { 0 };

	tpu_text_printf(&text, "%s %s: %s, %s", tpu_shape_name(partition->shape).text,
			hosts ? hosts : "", tpu_health_names[partition->health],
			tpu_partition_use_name(partition));
	if (partition->job) {
		tpu_text_printf(&text, " job ");
		tpu_view_describe_job(view, partition->job, &text);
	}
	if (*reason)
		tpu_text_printf(&text, "; %s", reason);
	tpu_text_html(&view->out, tpu_text_peek(&text));
	tpu_text_clear(&text);
	free(hosts);
}

static void put_partition(struct tpu_view *view, const struct tpu_partition *partition)
{
	struct tpu_text *out = &view->out;

	tpu_text_printf(out, "<i class=\"n%u %s %s\" title=\"",
			partition->n_hosts < TPU_CUBE_HOSTS ? partition->n_hosts : TPU_CUBE_HOSTS,
			tpu_partition_use_name(partition), tpu_health_names[partition->health]);
	put_tooltip(view, partition);
	if (partition->job && tpu_health_is_usable(partition->health))
		tpu_text_printf(out, "\" style=\"--hue:%u\">%s</i>\n",
				FIRST_HUE + partition->job->id % N_HUES * HUE_STEP % N_HUES,
				tpu_job_operand(partition->job).text);
	else
		tpu_text_printf(out, "\"></i>\n");
}

static void put_cube(struct tpu_view *view, uint32_t cube)
{
	struct tpu_partition partitions[TPU_MAX_PARTITIONS];
	size_t n_partitions = tpu_cube_partitions(view->snapshot, cube, partitions);

	tpu_text_printf(&view->out, "<div class=\"cube\"><b>");
	tpu_text_html(&view->out, view->inventory->cubes[cube].name);
	tpu_text_printf(&view->out, "</b>\n");
	for (size_t i = 0; i < n_partitions; i++)
		put_partition(view, &partitions[i]);
	tpu_text_printf(&view->out, "</div>\n");
}

static void put_pod(struct tpu_view *view, const struct tpu_pod *pod,
		    const struct tpu_capacity *capacity)
{
	uint32_t first = tpu_view_first_cube(view, pod);
	uint32_t end = tpu_view_end_cube(view, pod);
	struct tpu_text *out = &view->out;

	tpu_text_printf(out, "<h2>");
	tpu_text_html(out, pod->name);
	tpu_text_printf(out,
			"<small>%s; of %u hosts, %u free (%u stranded) and %u out; "
			"largest free slice: %s</small></h2>\n<div class=\"pod%s\">\n",
			pod->generation->name, capacity->n_hosts, capacity->n_by_use[TPU_USE_FREE],
			capacity->n_stranded, capacity->n_out,
			capacity->largest_free.n_axes ? tpu_shape_name(capacity->largest_free).text
						      : "none",
			end - first <= 32 ? " few" : "");
	for (uint32_t cube = first; cube < end; cube++)
		put_cube(view, cube);
	tpu_text_printf(out, "</div>\n");
}

static void put_legend(struct tpu_text *out, const char *const *names, size_t n_names)
{
	for (size_t i = 0; i < n_names; i++)
		tpu_text_printf(out, "<span><i class=\"%s\"></i>%s</span>\n", names[i], names[i]);
}

void tpu_draw_cubes_html(struct tpu_view *view)
{
	struct tpu_capacity *capacities = tpu_capacities_create(view->snapshot, 0);
	struct tpu_text *out = &view->out;

	tpu_text_printf(out, "%s<title>TPU slices</title>\n<h1>TPU slices of ", head);
	tpu_text_html(out, view->snapshot->controller.cluster);
	tpu_text_printf(out,
			"<small>at %s. A cube's rows are its partitions, from the whole down "
			"to hosts. Point at one for details.</small></h1>\n<p>\n",
			tpu_timestamp_format(view->snapshot->now).text);
	put_legend(out, (const char *[]){ "warm" }, 1);
	put_legend(out, tpu_use_names, TPU_USE_KINDS);
	put_legend(out, tpu_health_names + 1, TPU_HEALTH_KINDS - 1);
	tpu_text_printf(out, "</p>\n");
	for (uint32_t i = view->first_pod; i < view->end_pod; i++)
		put_pod(view, &view->inventory->pods[i], &capacities[i]);
	tpu_text_printf(out, "</html>\n");
	tpu_capacities_destroy(capacities, view->inventory->n_pods);
}
