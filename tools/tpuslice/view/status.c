/* tpuslice status: each pod's hosts by use, and the free slices of each shape. */
#include <stdlib.h>

#include "lib/client/snapshot/capacity.h"
#include "tools/tpuslice/table.h"
#include "tools/tpuslice/view/cubes.h"

#define MAX_SOON_MINUTES (TPU_IN_SIGHT_S / 60)

struct settings {
	bool as_json;
	uint32_t soon_minutes;
};

/* One shape of one machine type, over all chosen pods. */
struct total {
	const struct tpu_pod *first_pod;
	struct tpu_offer offer;
};

struct report {
	struct tpu_view *view;
	uint32_t horizon_s;
	struct tpu_capacity *capacities;
	struct total *totals;
	size_t n_totals;
};

static int compare_totals(const void *left, const void *right)
{
	const struct total *a = left;
	const struct total *b = right;

	if (a->first_pod->generation != b->first_pod->generation)
		return a->first_pod->generation < b->first_pod->generation ? -1 : 1;
	return tpu_offer_compare(&a->offer, &b->offer)
		       ?: (int)a->first_pod->chips_per_host - (int)b->first_pod->chips_per_host;
}

static void add_to_totals(struct report *report, struct total part)
{
	struct total *total = report->totals;

	while (total < report->totals + report->n_totals && compare_totals(total, &part) != 0)
		total++;
	if (total == report->totals + report->n_totals) {
		report->totals[report->n_totals++] = part;
		return;
	}
	total->offer.n_total += part.offer.n_total;
	total->offer.n_now += part.offer.n_now;
	total->offer.n_soon += part.offer.n_soon;
	if (part.offer.next_time &&
	    (!total->offer.next_time || part.offer.next_time < total->offer.next_time))
		total->offer.next_time = part.offer.next_time;
}

static void measure(struct report *report)
{
	const struct tpu_view *view = report->view;
	size_t n_offers = 1;

	report->capacities = tpu_capacities_create(view->snapshot, report->horizon_s);
	for (uint32_t pod = view->first_pod; pod < view->end_pod; pod++)
		n_offers += report->capacities[pod].n_offers;
	report->totals = tpu_alloc(n_offers, sizeof(*report->totals));
	for (uint32_t pod = view->first_pod; pod < view->end_pod; pod++)
		for (size_t i = 0; i < report->capacities[pod].n_offers; i++)
			add_to_totals(report, (struct total){ &view->inventory->pods[pod],
							      report->capacities[pod].offers[i] });
	qsort(report->totals, report->n_totals, sizeof(*report->totals), compare_totals);
}

static void draw_pods(const struct report *report)
{
	struct tpu_view *view = report->view;
	struct tpu_table table = { .alignment = "llrrrrrrl" };

	tpu_table_header(&table, "POD|TYPE|HOSTS|FREE|STRANDED|BUSY|HELD|OUT|LARGEST FREE");
	for (uint32_t i = view->first_pod; i < view->end_pod; i++) {
		const struct tpu_capacity *capacity = &report->capacities[i];
		const uint32_t *n = capacity->n_by_use;

		tpu_table_cell(&table, "%s", view->inventory->pods[i].name);
		tpu_table_cell(&table, "%s", view->inventory->pods[i].generation->name);
		tpu_table_cell(&table, "%u", capacity->n_hosts);
		tpu_table_cell(&table, "%u", n[TPU_USE_FREE]);
		tpu_table_cell(&table, "%u", capacity->n_stranded);
		tpu_table_cell(&table, "%u",
			       n[TPU_USE_FORMING] + n[TPU_USE_RUNNING] + n[TPU_USE_RELEASING]);
		tpu_table_cell(&table, "%u",
			       n[TPU_USE_SPARE] + n[TPU_USE_KEPT] + n[TPU_USE_RESERVED] +
				       n[TPU_USE_FOREIGN]);
		tpu_table_cell(&table, "%u", capacity->n_out);
		tpu_table_cell(&table, "%s",
			       capacity->largest_free.n_axes
				       ? tpu_shape_name(capacity->largest_free).text
				       : "none");
	}
	tpu_table_flush(&table, &view->out);
}

static void draw_shapes(const struct report *report)
{
	struct tpu_view *view = report->view;
	struct tpu_table table = { .alignment = "llrrrrr" };

	tpu_table_header(&table, "SHAPE|TYPE|HOSTS|TOTAL|FREE NOW");
	tpu_table_cell(&table, "FREE IN %s", tpu_duration_name(report->horizon_s).text);
	tpu_table_cell(&table, "ONE MORE IN");
	for (size_t i = 0; i < report->n_totals; i++) {
		const struct tpu_pod *pod = report->totals[i].first_pod;
		const struct tpu_offer *offer = &report->totals[i].offer;

		tpu_table_cell(&table, "%s", tpu_shape_name(offer->shape).text);
		tpu_table_cell(&table, "%s",
			       tpu_accelerator_type(pod->generation, offer->shape).text);
		tpu_table_cell(&table, "%u", tpu_shape_hosts(offer->shape, pod->chips_per_host));
		tpu_table_cell(&table, "%u", offer->n_total);
		tpu_table_cell(&table, "%u", offer->n_now);
		tpu_table_cell(&table, "%u", offer->n_soon);
		tpu_table_cell(
			&table, "%s",
			offer->next_time
				? tpu_duration_name(offer->next_time - view->snapshot->now).text
				: "-");
	}
	tpu_table_flush(&table, &view->out);
}

static void add_pod(struct json_object *object, const struct tpu_pod *pod,
		    const struct tpu_capacity *capacity)
{
	struct json_object *hosts;

	tpu_json_set_string(object, "name", pod->name);
	tpu_json_set_string(object, "generation", pod->generation->name);
	tpu_json_set_string(object, "fabric", tpu_fabric_names[pod->fabric]);
	tpu_json_set_int(object, "degraded_cubes", capacity->n_degraded_cubes);
	if (capacity->largest_free.n_axes)
		tpu_json_set_string(object, "largest_free",
				    tpu_shape_name(capacity->largest_free).text);
	hosts = tpu_json_add_object(object, "hosts");
	tpu_json_set_int(hosts, "total", capacity->n_hosts);
	tpu_json_set_int(hosts, "stranded", capacity->n_stranded);
	tpu_json_set_int(hosts, "out", capacity->n_out);
	for (enum tpu_use use = 0; use < TPU_USE_MIXED; use++)
		tpu_json_set_int(hosts, tpu_use_names[use], capacity->n_by_use[use]);
}

static void add_shape(struct json_object *object, const struct total *total)
{
	const struct tpu_pod *pod = total->first_pod;
	const struct tpu_offer *offer = &total->offer;

	tpu_json_set_string(object, "generation", pod->generation->name);
	tpu_json_set_string(object, "topology", tpu_shape_name(offer->shape).text);
	tpu_json_set_int(object, "hosts", tpu_shape_hosts(offer->shape, pod->chips_per_host));
	tpu_json_set_int(object, "total", offer->n_total);
	tpu_json_set_int(object, "free", offer->n_now);
	tpu_json_set_int(object, "free_soon", offer->n_soon);
	if (offer->next_time)
		tpu_json_set_int(object, "next_time", offer->next_time);
}

static void draw_json(const struct report *report)
{
	struct tpu_view *view = report->view;
	struct json_object *root = json_object_new_object();
	struct json_object *pods;
	struct json_object *shapes;

	tpu_json_set_int(root, "time", view->snapshot->now);
	tpu_json_set_int(root, "soon_seconds", report->horizon_s);
	pods = tpu_json_add_array(root, "pods");
	shapes = tpu_json_add_array(root, "shapes");
	for (uint32_t i = view->first_pod; i < view->end_pod; i++)
		add_pod(tpu_json_push_object(pods), &view->inventory->pods[i],
			&report->capacities[i]);
	for (size_t i = 0; i < report->n_totals; i++)
		add_shape(tpu_json_push_object(shapes), &report->totals[i]);
	tpu_view_put_json(view, root);
}

static void draw(struct tpu_view *view, const void *context)
{
	const struct settings *settings = context;
	struct report report = { .view = view, .horizon_s = settings->soon_minutes * 60 };

	if (view->one_cube) {
		(settings->as_json ? tpu_draw_cubes_json : tpu_draw_partition_table)(view);
	} else {
		measure(&report);
		if (settings->as_json) {
			draw_json(&report);
		} else {
			draw_pods(&report);
			tpu_text_append(&view->out, "\n", 1);
			draw_shapes(&report);
		}
	}
	free(report.totals);
	tpu_capacities_destroy(report.capacities, view->inventory->n_pods);
}

int tpu_command_status(int argc, char **argv)
{
	struct settings settings = { .soon_minutes = 30 };
	struct tpu_view_request request = {
		.interval_s = TPU_DEFAULT_INTERVAL_S,
		.draw = draw,
		.settings = &settings,
	};
	const struct tpu_cli_option options[] = {
		{ "soon", "MINUTES", "how far to look ahead (default 30)",
		  .number = &settings.soon_minutes },
		TPU_WATCH_OPTIONS(&request),
		TPU_JSON_OPTION(&settings.as_json),
	};
	const struct tpu_cli_usage usage = {
		.operands = "[POD | CUBE | HOST]",
		.max_operands = 1,
		.description =
			"Show how many slices of each shape are free now, and will be as running\n"
			"jobs reach their time limits. For a cube, or a host's cube, list its\n"
			"partitions.",
		.examples = "tpuslice status\n"
			    "tpuslice status p0 --soon 120\n"
			    "tpuslice status c0\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (settings.soon_minutes > MAX_SOON_MINUTES)
		return tpu_cli_usage_error(argv[0], "--soon is at most %d", MAX_SOON_MINUTES);
	request.name = arguments.operands[0];
	return tpu_view_run(argv[0], &request);
}
