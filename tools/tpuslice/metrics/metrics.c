/* tpuslice metrics: the cluster's state and running totals, for Prometheus. */
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/client/snapshot/plan.h"
#include "lib/reconcile/ledger.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/metrics/families.h"

static enum tpu_status gather(struct tpu_exposition *out, bool *is_private, struct tpu_error *err)
{
	struct tpu_snapshot snapshot;
	struct tpu_totals totals;
	enum tpu_status status = tpu_snapshot_load(&snapshot, err);

	if (status == TPU_OK &&
	    tpu_ledger_read(snapshot.controller.state_directory, &totals, err) != TPU_OK)
		status = tpu_fail(err, err->code, "%s; run this on the controller, as SlurmUser",
				  err->text);
	if (status == TPU_OK) {
		*is_private = snapshot.controller.hides_jobs || snapshot.controller.hides_nodes;
		tpu_expose_single(out, "snapshot_timestamp_seconds", "gauge",
				  "When these metrics were read.", (double)snapshot.now);
		tpu_snapshot_show_claims(&snapshot);
		tpu_expose_pods(out, &snapshot);
		tpu_expose_jobs(out, &snapshot);
		tpu_expose_costs(out, &snapshot);
		tpu_expose_totals(out, &totals);
		tpu_expose_watcher(out, &snapshot);
	}
	tpu_snapshot_clear(&snapshot);
	return status;
}

static enum tpu_status write_metrics(const char *path, bool as_json, struct tpu_error *err)
{
	struct tpu_exposition out = { .samples = as_json ? json_object_new_array() : NULL };
	bool is_private = true;
	enum tpu_status status = gather(&out, &is_private, err);
	const char *json = out.samples ? tpu_json_text(out.samples) : NULL;

	if (json)
		tpu_text_printf(&out.text, "%s\n", json);
	if (status == TPU_OK && path && tpu_file_is_foreign(path, "tpuslice_snapshot_timestamp"))
		status = tpu_fail(err, TPU_CONFLICT,
				  "%s holds something other than these metrics; remove it, or name "
				  "another file",
				  path);
	else if (status == TPU_OK && path)
		status = tpu_file_update(path, tpu_text_peek(&out.text), is_private ? 0640 : 0644,
					 err);
	else if (status == TPU_OK)
		fputs(tpu_text_peek(&out.text), stdout);
	json_object_put(out.samples);
	tpu_text_clear(&out.text);
	return status;
}

int tpu_command_metrics(int argc, char **argv)
{
	const char *path = NULL;
	bool as_json = false;
	const struct tpu_cli_option options[] = {
		{ "output", "FILE", "replace this file in one step, instead of printing",
		  .text = &path },
		TPU_JSON_OPTION(&as_json),
	};
	const struct tpu_cli_usage usage = {
		.description =
			"Print metrics in Prometheus's text format. Run it on the controller, as\n"
			"SlurmUser or root.",
		.examples = "tpuslice metrics\n"
			    "tpuslice metrics --output "
			    "/var/lib/prometheus/node-exporter/tpuslice.prom\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	return write_metrics(path, as_json, &err) == TPU_OK ? TPU_EXIT_OK : tpu_cli_fail(&err);
}
