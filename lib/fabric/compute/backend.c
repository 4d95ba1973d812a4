/* Fabric=compute: dynamic slicing through the Compute Engine API. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/fabric/compute/detail.h"
#include "lib/fabric/compute/mutation.h"
#include "lib/fabric/compute/slice.h"

static void destroy(void *self)
{
	struct tpu_compute *compute = self;

	tpu_http_destroy(compute->http);
	tpu_maintenance_clear(&compute->maintenance);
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
			   .url = config->token_url },
		.ca_file = config->compute_ca_file,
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

static enum tpu_status report_fault(void *self, uint32_t host, const char *description,
				    int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_compute *compute = self;
	const struct tpu_inventory *inventory = compute->inventory;
	struct tpu_slice subject = {
		.pod = &inventory->pods[inventory->cubes[host / TPU_CUBE_HOSTS].pod],
	};
	struct json_object *body = json_object_new_object();
	struct json_object *reason = tpu_json_push_object(tpu_json_add_array(body, "faultReasons"));
	struct tpu_mutations report = { 0 };
	enum tpu_status status;
	char *url;

	tpu_copy(subject.owner, sizeof(subject.owner), inventory->hosts[host].name);
	tpu_json_set_string(body, "disruptionSchedule", "IMMEDIATE");
	tpu_json_set_string(reason, "behavior", "CHIP_ERROR");
	tpu_json_set_string(reason, "description", description);
	url = tpu_zone_url(compute, tpu_place_of_pod(subject.pod),
			   "instances/%s/reportHostAsFaulty", inventory->hosts[host].instance);
	tpu_mutations_add(&report, &subject, tpu_mutation_call("POST", url, body, NULL));
	status = tpu_mutations_run(compute, &report, deadline_ms, err);
	tpu_mutations_clear(&report);
	return status;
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
