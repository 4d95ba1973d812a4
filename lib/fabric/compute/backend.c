/* Fabric=compute: dynamic slicing through the Compute Engine API. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/fabric/compute/detail.h"
#include "lib/fabric/compute/mutation.h"
#include "lib/fabric/compute/slice.h"
#include "lib/fabric/reply.h"

static void destroy(void *self)
{
	struct tpu_compute *compute = self;

	tpu_http_destroy(compute->http);
	tpu_notices_clear(&compute->notices);
	free(compute->details);
	free(compute->journal_directory);
	free(compute->endpoint);
	free(compute);
}

static enum tpu_status create(const struct tpu_config *config, const char *state_directory,
			      void **self, struct tpu_error *err)
{
	const struct tpu_http_options options = {
		.token = { .file = config->token_file,
			   .command = config->token_command,
			   .url = config->token_url,
			   .proxy = config->fabric_proxy },
		.ca_file = config->compute_ca_file,
		.proxy = config->fabric_proxy,
		.background_rate = config->fabric_request_rate,
	};
	const char *endpoint = config->compute_endpoint;
	struct tpu_compute *compute;
	enum tpu_status status;
	size_t length;

	if (!endpoint)
		return tpu_fail(err, TPU_BAD_INPUT, "Fabric=compute needs ComputeEndpoint");
	compute = tpu_alloc(1, sizeof(*compute));
	for (length = strlen(endpoint); length && endpoint[length - 1] == '/';)
		length--;
	compute->inventory = &config->inventory;
	compute->census.page_life_ms = 2000LL * config->survey_interval_s;
	compute->endpoint = tpu_format("%.*s", (int)length, endpoint);
	compute->journal_directory = tpu_format("%s/operations", state_directory);
	compute->details = tpu_alloc(config->inventory.n_cubes + 1, sizeof(*compute->details));
	status = tpu_http_create(&options, &compute->http, err);
	if (status == TPU_OK)
		*self = compute;
	else
		destroy(compute);
	return status;
}

static enum tpu_status probe(void *self, const struct tpu_slice *slice, int64_t deadline_ms,
			     enum tpu_slice_state *state, struct tpu_error *err)
{
	struct tpu_compute *compute = self;
	struct tpu_http_call call = tpu_get_slice(compute, slice);
	struct tpu_slice_view view;
	enum tpu_status status;
	const char *partition;

	call.background = true;
	tpu_http_run(compute->http, &call, 1, deadline_ms, NULL);
	status = tpu_slice_view_parse(slice, &call, &view, &partition, err);
	if (status == TPU_OK)
		*state = view.state;
	tpu_http_call_clear(&call);
	return status;
}

static enum tpu_status send_report(struct tpu_compute *compute, struct tpu_fault_report *report,
				   const char *behavior, int64_t deadline_ms, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = compute->inventory;
	struct json_object *body = json_object_new_object();
	struct json_object *reason = tpu_json_push_object(tpu_json_add_array(body, "faultReasons"));
	char *url = tpu_zone_url(
		compute, tpu_place_of_pod(tpu_inventory_pod_of(inventory, report->host)),
		"instances/%s/reportHostAsFaulty", inventory->hosts[report->host].instance);
	struct tpu_http_call call;
	enum tpu_status status;

	tpu_json_set_string(body, "disruptionSchedule", "IMMEDIATE");
	tpu_json_set_string(reason, "behavior", behavior);
	tpu_json_set_string(reason, "description", report->description);
	call = tpu_mutation_call("POST", url, body, NULL);
	status = tpu_http_run(compute->http, &call, 1, deadline_ms, err);
	if (status == TPU_OK && tpu_reply_first_error(call.reply))
		status = tpu_fail(
			err, TPU_IO, "%s",
			tpu_json_string(tpu_reply_first_error(call.reply), "message", "refused"));
	tpu_copy(report->operation, sizeof(report->operation),
		 tpu_link_name(tpu_json_string(call.reply, "name", "")));
	tpu_http_call_clear(&call);
	return status;
}

/* The operation runs for over ten minutes, and is not waited for. */
static enum tpu_status report_fault(void *self, struct tpu_fault_report *report,
				    int64_t deadline_ms, struct tpu_error *err)
{
	static const char *const behaviors[][2] = { { "chip", "CHIP_ERROR" },
						    { "performance", "PERFORMANCE" },
						    { "corruption", "SILENT_DATA_CORRUPTION" } };
	enum tpu_status status = TPU_BAD_INPUT;

	for (size_t i = 0; report->behavior && i < TPU_COUNT(behaviors); i++)
		if (strcmp(report->behavior, behaviors[i][0]) == 0)
			status = send_report(self, report, behaviors[i][1], deadline_ms, err);
	/* Google's newer pages no longer list CHIP_ERROR. */
	return status == TPU_BAD_INPUT
		       ? send_report(self, report, "BEHAVIOR_UNSPECIFIED", deadline_ms, err)
		       : status;
}

const struct tpu_backend tpu_compute_backend = {
	.create = create,
	.destroy = destroy,
	.form = tpu_compute_form,
	.deform = tpu_compute_deform,
	.probe = probe,
	.survey = tpu_compute_survey,
	.survey_remnants = tpu_compute_survey_remnants,
	.report_fault = report_fault,
	.discover = tpu_compute_discover,
};
