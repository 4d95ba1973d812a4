/*
 * fabric-driver CONFIG STATE_DIRECTORY: lets tests call lib/fabric without Slurm. Each line of
 * input is one call in JSON, and each gets a line of output. harness/fabric.py is the other end.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/fabric/fabric.h"

static const char *const status_names[] = {
	[TPU_OK] = "ok",
	[TPU_BAD_INPUT] = "bad input",
	[TPU_NEVER_FITS] = "never fits",
	[TPU_NOT_NOW] = "not now",
	[TPU_NOT_FOUND] = "not found",
	[TPU_CONFLICT] = "conflict",
	[TPU_HARDWARE] = "hardware",
	[TPU_TIMEOUT] = "timeout",
	[TPU_IO] = "io",
	[TPU_UNAVAILABLE] = "unavailable",
};

static const char *const slice_state_names[] = {
	[TPU_SLICE_ABSENT] = "absent",   [TPU_SLICE_FORMING] = "forming",
	[TPU_SLICE_ACTIVE] = "active",   [TPU_SLICE_ACTIVE_DEGRADED] = "degraded",
	[TPU_SLICE_FAILED] = "failed",   [TPU_SLICE_DEFORMING] = "deforming",
	[TPU_SLICE_UNKNOWN] = "unknown",
};

static const char *const host_state_names[] = {
	[TPU_HOST_UNKNOWN] = "unknown",       [TPU_HOST_HEALTHY] = "healthy",
	[TPU_HOST_CHIP_ERROR] = "chip",       [TPU_HOST_HBM_ERROR] = "hbm",
	[TPU_HOST_LINK_ERROR] = "link",       [TPU_HOST_UNHEALTHY] = "unhealthy",
	[TPU_HOST_MISSING] = "missing",       [TPU_HOST_MAINTENANCE] = "maintenance",
	[TPU_HOST_PREEMPTING] = "preempting", [TPU_HOST_NOT_FOUND] = "not found",
	[TPU_HOST_REPLACED] = "replaced",
};

struct call {
	struct tpu_fabric *fabric;
	const struct tpu_inventory *inventory;
	struct json_object *request;
	struct json_object *result;
	const struct tpu_slice *slices;
	size_t n_slices;
	int64_t deadline_ms;
	struct tpu_error error;
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (!memory)
		abort();
	return memory;
}

static void read_slice(const struct tpu_inventory *inventory, const struct json_object *described,
		       struct tpu_slice *slice)
{
	const struct json_object *hosts = tpu_json_member(described, "hosts", json_type_array);

	tpu_copy(slice->owner, sizeof(slice->owner), tpu_json_string(described, "owner", ""));
	tpu_shape_parse(tpu_json_string(described, "topology", ""), &slice->shape, NULL);
	slice->n_hosts = tpu_json_length(hosts);
	slice->hosts = allocate(slice->n_hosts, sizeof(*slice->hosts));
	for (size_t i = 0; i < slice->n_hosts; i++)
		slice->hosts[i] = tpu_inventory_host(
			inventory, json_object_get_string(json_object_array_get_idx(hosts, i)));
	slice->pod = &inventory->pods[inventory->cubes[slice->hosts[0] / TPU_CUBE_HOSTS].pod];
}

static void push_host(const struct call *call, struct json_object *names, uint32_t host)
{
	tpu_json_push(names, json_object_new_string(call->inventory->hosts[host].name));
}

static enum tpu_status form(struct call *call)
{
	uint16_t *blamed = allocate(call->inventory->n_cubes, sizeof(*blamed));
	struct json_object *names = tpu_json_add_array(call->result, "blamed");
	enum tpu_status status = tpu_fabric_form(call->fabric, call->slices, call->n_slices,
						 call->deadline_ms, blamed, &call->error);

	for (uint32_t host = 0; host < call->inventory->n_cubes * TPU_CUBE_HOSTS; host++)
		if (blamed[host / TPU_CUBE_HOSTS] >> host % TPU_CUBE_HOSTS & 1)
			push_host(call, names, host);
	free(blamed);
	return status;
}

static enum tpu_status deform(struct call *call)
{
	return tpu_fabric_deform(call->fabric, call->slices, call->n_slices, call->deadline_ms,
				 &call->error);
}

static enum tpu_status probe(struct call *call)
{
	enum tpu_slice_state state;
	enum tpu_status status = tpu_fabric_probe(call->fabric, call->slices, call->deadline_ms,
						  &state, &call->error);

	tpu_json_set_string(call->result, "state", slice_state_names[state]);
	return status;
}

static void write_cubes(const struct call *call, const struct tpu_survey *survey)
{
	struct json_object *cubes = tpu_json_add_object(call->result, "cubes");
	struct json_object *hosts = tpu_json_add_object(call->result, "hosts");

	for (uint32_t i = 0; i < call->inventory->n_cubes; i++) {
		struct json_object *cube;

		if (!survey->cubes[i].answered)
			continue;
		cube = tpu_json_add_object(cubes, call->inventory->cubes[i].name);
		tpu_json_set_bool(cube, "degraded", survey->cubes[i].degraded);
		tpu_json_set_int(cube, "maintenance", 0);
		for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++) {
			enum tpu_host_state state = survey->cubes[i].hosts[place];
			const char *name = call->inventory->hosts[i * TPU_CUBE_HOSTS + place].name;

			if (survey->cubes[i].maintenance_times[place])
				tpu_json_set_int(cube, "maintenance",
						 survey->cubes[i].maintenance_times[place]);
			if (survey->cubes[i].unfit_from[place])
				tpu_json_set_int(cube, "unfit from",
						 survey->cubes[i].unfit_from[place]);
			if (name && state != TPU_HOST_HEALTHY)
				tpu_json_set_string(hosts, name, host_state_names[state]);
		}
	}
}

static void write_slices(const struct call *call, const struct tpu_survey *survey)
{
	struct json_object *slices = tpu_json_add_array(call->result, "slices");

	for (size_t i = 0; i < survey->n_slices; i++) {
		const struct tpu_seen_slice *seen = &survey->slices[i];
		struct json_object *slice = tpu_json_push_object(slices);
		struct json_object *hosts = tpu_json_add_array(slice, "hosts");

		tpu_json_set_string(slice, "owner", seen->slice.owner);
		tpu_json_set_string(slice, "topology", tpu_shape_name(seen->slice.shape).text);
		tpu_json_set_string(slice, "state", slice_state_names[seen->state]);
		for (size_t k = 0; k < seen->slice.n_hosts; k++)
			push_host(call, hosts, seen->slice.hosts[k]);
	}
}

static enum tpu_status survey(struct call *call)
{
	uint32_t *cubes = allocate(call->inventory->n_cubes, sizeof(*cubes));
	struct tpu_survey survey;
	enum tpu_status status;

	for (uint32_t i = 0; i < call->inventory->n_cubes; i++)
		cubes[i] = i;
	status = tpu_fabric_survey(call->fabric, cubes, call->inventory->n_cubes, call->deadline_ms,
				   &survey, &call->error);
	if (status == TPU_OK && tpu_json_bool(call->request, "remnants"))
		status = tpu_fabric_survey_remnants(call->fabric, call->inventory->pods,
						    call->deadline_ms, &survey, &call->error);
	write_cubes(call, &survey);
	write_slices(call, &survey);
	tpu_survey_clear(&survey);
	free(cubes);
	return status;
}

static enum tpu_status report_fault(struct call *call)
{
	if (!call->n_slices)
		return tpu_fail(&call->error, TPU_BAD_INPUT, "no host is named");
	return tpu_fabric_report_fault(
		call->fabric,
		&(struct tpu_fault_report){ call->slices[0].hosts[0], "chip",
					    .description = "seen by a test" },
		call->deadline_ms, &call->error);
}

static enum tpu_status dispatch(struct call *call)
{
	static const struct {
		const char *name;
		enum tpu_status (*run)(struct call *call);
	} verbs[] = {
		{ "form", form },     { "deform", deform },
		{ "probe", probe },   { "report-fault", report_fault },
		{ "survey", survey },
	};

	for (size_t i = 0; i < TPU_COUNT(verbs); i++)
		if (strcmp(tpu_json_string(call->request, "call", ""), verbs[i].name) == 0)
			return verbs[i].run(call);
	return tpu_fail(&call->error, TPU_BAD_INPUT, "the driver has no such call");
}

static void serve(struct tpu_fabric *fabric, const struct tpu_inventory *inventory,
		  const char *line)
{
	struct call call = { fabric, inventory, .result = json_object_new_object() };
	const struct json_object *described;
	struct tpu_slice *slices;
	enum tpu_status status;

	tpu_json_parse(line, strlen(line), &call.request, NULL);
	described = tpu_json_member(call.request, "slices", json_type_array);
	call.n_slices = tpu_json_length(described);
	call.slices = slices = allocate(call.n_slices, sizeof(*slices));
	for (size_t i = 0; i < call.n_slices; i++)
		read_slice(inventory, json_object_array_get_idx(described, i), &slices[i]);
	call.deadline_ms = tpu_now_ms() + 1000 * tpu_json_int(call.request, "seconds", 0);
	status = dispatch(&call);
	tpu_json_set_string(call.result, "status", status_names[status]);
	tpu_json_set_string(call.result, "error", status == TPU_OK ? "" : call.error.text);
	puts(tpu_json_text(call.result));
	fflush(stdout);
	for (size_t i = 0; i < call.n_slices; i++)
		free(slices[i].hosts);
	free(slices);
	json_object_put(call.request);
	json_object_put(call.result);
}

int main(int argc, char **argv)
{
	struct tpu_error error = { .text = "usage: fabric-driver CONFIG STATE_DIRECTORY" };
	struct tpu_config *config;
	struct tpu_fabric *fabric;
	char *line = NULL;
	size_t capacity = 0;

	if (argc != 3 || tpu_config_load(argv[1], &config, &error) != TPU_OK) {
		fprintf(stderr, "%s\n", error.text);
		return EXIT_FAILURE;
	}
	tpu_fabric_create(config, argv[2], &fabric);
	while (getline(&line, &capacity, stdin) > 0)
		serve(fabric, &config->inventory, tpu_trim(line));
	free(line);
	tpu_fabric_destroy(fabric);
	tpu_config_destroy(config);
	return EXIT_SUCCESS;
}
