#include "lib/fabric/exec/protocol.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/timestamp.h"
#include "lib/fabric/program.h"
#include "lib/fabric/reply.h"
#include "lib/model/config/trust.h"

#define PROTOCOL_VERSION 1
#define MAX_REPLY_BYTES (1 << 20)
#define MAX_REPLY_OBJECTS 16384 /* a few for each host of a pod */

void tpu_exec_describe_hosts(const struct tpu_exec_program *program, const struct tpu_slice *slice,
			     struct json_object *object)
{
	const struct tpu_inventory *inventory = program->inventory;
	struct json_object *hosts;

	tpu_json_set_string(object, "pod", slice->pod->name);
	hosts = tpu_json_add_array(object, "hosts");
	for (size_t i = 0; i < slice->n_hosts; i++) {
		uint32_t id = slice->hosts[i];
		const struct tpu_fixed_slice *fixed = tpu_inventory_fixed_slice(inventory, id);
		struct json_object *host = tpu_json_push_object(hosts);

		tpu_json_set_string(host, "node", inventory->hosts[id].name);
		tpu_json_set_string(host, "instance", inventory->hosts[id].instance);
		tpu_json_set_string(host, "group",
				    fixed ? fixed->name
					  : inventory->cubes[id / TPU_CUBE_HOSTS].instance_group);
	}
}

struct json_object *tpu_exec_request(const struct tpu_exec_program *program,
				     const struct tpu_slice *slices, size_t n_slices,
				     int64_t deadline_ms)
{
	struct json_object *request = json_object_new_object();
	struct json_object *list;

	tpu_json_set_int(request, "version", PROTOCOL_VERSION);
	tpu_json_set_int(request, "seconds", (deadline_ms - tpu_now_ms()) / 1000);
	list = n_slices ? tpu_json_add_array(request, "slices") : NULL;
	for (size_t i = 0; i < n_slices; i++) {
		struct json_object *slice = tpu_json_push_object(list);

		tpu_json_set_string(slice, "owner", slices[i].owner);
		tpu_json_set_string(slice, "topology", tpu_shape_name(slices[i].shape).text);
		tpu_exec_describe_hosts(program, &slices[i], slice);
	}
	return request;
}

static enum tpu_status parse_reply(const char *output, struct json_object **reply,
				   struct tpu_error *err)
{
	const char *refusal;

	if (tpu_reply_check_size(output, strlen(output), MAX_REPLY_OBJECTS, err) != TPU_OK)
		return err->code;
	if (tpu_json_parse(output, strlen(output), reply, err) != TPU_OK)
		return tpu_fail(err, TPU_IO, "its reply is garbled: %s", err->text);
	if (!json_object_is_type(*reply, json_type_object)) {
		json_object_put(*reply);
		*reply = NULL;
		return tpu_fail(err, TPU_IO, "its reply is not a JSON object");
	}
	refusal = tpu_json_string(*reply, "error", NULL);
	return refusal ? tpu_fail(err, TPU_HARDWARE, "%s", refusal) : TPU_OK;
}

enum tpu_status tpu_exec_ask(const struct tpu_exec_program *program, const char *action,
			     struct json_object *request, int input_fd, int64_t deadline_ms,
			     struct json_object **reply, struct tpu_error *err)
{
	const struct tpu_program_call call = {
		.name = "it",
		.argv = (const char *[]){ program->path, action, NULL },
		.input = request ? tpu_json_text(request) : NULL,
		.input_fd = input_fd,
		.max_output_bytes = MAX_REPLY_BYTES,
		.quote_errors = true,
	};
	char *output = NULL;
	enum tpu_status status = TPU_OK;

	*reply = NULL;
	if (tpu_trust_file(program->path, err) == TPU_BAD_INPUT)
		status = tpu_fail(err, TPU_IO, "%s", err->text);
	if (status == TPU_OK)
		status = tpu_program_call(&call, deadline_ms, &output, err);
	if (status == TPU_OK)
		status = parse_reply(output, reply, err);
	free(output);
	json_object_put(request);
	return status == TPU_OK ? status : tpu_error_prefix(err, "%s %s", program->path, action);
}

uint32_t tpu_exec_host(const struct tpu_exec_program *program, struct json_object *name)
{
	return json_object_is_type(name, json_type_string)
		       ? tpu_inventory_host(program->inventory, json_object_get_string(name))
		       : TPU_NO_HOST;
}

static enum tpu_host_state parse_host_state(const char *name)
{
	static const char *const names[] = {
		[TPU_HOST_UNKNOWN] = "unknown",       [TPU_HOST_HEALTHY] = "healthy",
		[TPU_HOST_CHIP_ERROR] = "chip",       [TPU_HOST_HBM_ERROR] = "hbm",
		[TPU_HOST_LINK_ERROR] = "link",       [TPU_HOST_UNHEALTHY] = "unhealthy",
		[TPU_HOST_MISSING] = "missing",       [TPU_HOST_MAINTENANCE] = "maintenance",
		[TPU_HOST_PREEMPTING] = "preempting",
	};

	for (size_t state = 0; state < TPU_COUNT(names); state++)
		if (strcmp(name, names[state]) == 0)
			return state;
	return TPU_HOST_UNKNOWN;
}

static void parse_host(const struct json_object *report, struct tpu_cube_survey *cube,
		       unsigned place)
{
	time_t start;

	cube->answered = true;
	cube->hosts[place] = parse_host_state(tpu_json_string(report, "state", "healthy"));
	cube->degraded |= tpu_json_bool(report, "degraded");
	if (tpu_timestamp_parse(tpu_json_string(report, "maintenance", ""), &start))
		cube->maintenance_times[place] = start;
}

static void parse_slice(const struct tpu_exec_program *program, const struct tpu_pod *pod,
			const struct json_object *report, struct tpu_survey *survey)
{
	const struct json_object *hosts = tpu_json_member(report, "hosts", json_type_array);
	enum tpu_slice_state state = tpu_slice_state_parse(tpu_json_string(report, "state", ""));
	struct tpu_seen_slice *seen = NULL;
	struct tpu_shape shape;

	if (tpu_shape_parse(tpu_json_string(report, "topology", ""), &shape, NULL) != TPU_OK)
		shape = (struct tpu_shape){ 0 };
	for (size_t i = 0; i < tpu_json_length(hosts) && state != TPU_SLICE_ABSENT; i++) {
		uint32_t host = tpu_exec_host(program, json_object_array_get_idx(hosts, i));
		uint32_t cube = host / TPU_CUBE_HOSTS;

		if (cube < pod->first_cube || cube >= pod->first_cube + pod->n_cubes)
			continue;
		if (!seen)
			seen = tpu_survey_add(survey, tpu_json_string(report, "owner", ""), pod,
					      shape, state, tpu_json_string(report, "message", ""));
		tpu_slice_add_hosts(&seen->slice, cube, 1U << host % TPU_CUBE_HOSTS);
	}
}

enum tpu_status tpu_exec_parse_survey(const struct tpu_exec_program *program,
				      const struct tpu_slice *asked,
				      const struct json_object *reply, struct tpu_survey *survey,
				      struct tpu_error *err)
{
	const struct json_object *hosts = tpu_json_member(reply, "hosts", json_type_object);
	const struct json_object *slices = tpu_json_member(reply, "slices", json_type_array);
	bool forms_slices = asked->pod->fabric != TPU_FABRIC_STATIC;

	/* Silence must not read as "all is well" or as "every slice is gone". */
	if (!hosts || (forms_slices && !slices))
		return tpu_fail(err, TPU_IO, "%s survey: its reply lacks %s", program->path,
				hosts ? "the array \"slices\"" : "the object \"hosts\"");
	for (size_t i = 0; forms_slices && i < tpu_json_length(slices); i++)
		parse_slice(program, asked->pod, json_object_array_get_idx(slices, i), survey);
	for (size_t i = 0; i < asked->n_hosts; i++) {
		uint32_t host = asked->hosts[i];
		struct json_object *report = NULL;
		struct tpu_cube_survey *cube = &survey->cubes[host / TPU_CUBE_HOSTS];

		json_object_object_get_ex(hosts, program->inventory->hosts[host].name, &report);
		parse_host(report, cube, host % TPU_CUBE_HOSTS);
		if (report && !json_object_is_type(report, json_type_object))
			cube->hosts[host % TPU_CUBE_HOSTS] = TPU_HOST_UNKNOWN;
	}
	return TPU_OK;
}

static enum tpu_status survey_pod(const struct tpu_exec_program *program, const struct tpu_pod *pod,
				  const uint16_t *masks, int64_t deadline_ms,
				  struct tpu_survey *survey, struct tpu_error *err)
{
	struct tpu_slice asked = { .pod = pod };
	struct json_object *request, *reply = NULL;
	enum tpu_status status = TPU_OK;

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++)
		tpu_slice_add_hosts(&asked, cube, masks[cube]);
	if (!asked.n_hosts)
		return TPU_OK;
	request = tpu_exec_request(program, NULL, 0, deadline_ms);
	tpu_exec_describe_hosts(program, &asked, request);
	status = tpu_exec_ask(program, "survey", request, 0, deadline_ms, &reply, err);
	if (status == TPU_OK)
		status = tpu_exec_parse_survey(program, &asked, reply, survey, err);
	else if (status == TPU_HARDWARE)
		status = err->code = TPU_IO;
	json_object_put(reply);
	free(asked.hosts);
	return status;
}

/* Takes over masks. */
static enum tpu_status survey_pods(const struct tpu_exec_program *program, uint16_t *masks,
				   int64_t deadline_ms, struct tpu_survey *survey,
				   struct tpu_error *err)
{
	struct tpu_error first = { 0 }, next;

	for (uint32_t i = 0; i < program->inventory->n_pods; i++)
		if (survey_pod(program, &program->inventory->pods[i], masks, deadline_ms, survey,
			       &next) != TPU_OK)
			tpu_keep_first_error(&first, &next);
	free(masks);
	return tpu_pass_error(&first, err);
}

enum tpu_status tpu_exec_survey(const struct tpu_exec_program *program, const uint32_t *cubes,
				size_t n_cubes, int64_t deadline_ms, struct tpu_survey *survey,
				struct tpu_error *err)
{
	uint16_t *masks = tpu_alloc(program->inventory->n_cubes, sizeof(*masks));

	for (size_t i = 0; i < n_cubes; i++)
		masks[cubes[i]] = program->inventory->cubes[cubes[i]].present;
	return survey_pods(program, masks, deadline_ms, survey, err);
}

enum tpu_status tpu_exec_survey_slices(const struct tpu_exec_program *program,
				       const struct tpu_slice *slices, size_t n_slices,
				       int64_t deadline_ms, struct tpu_survey *survey,
				       struct tpu_error *err)
{
	uint16_t *masks = tpu_alloc(program->inventory->n_cubes, sizeof(*masks));

	*survey = (struct tpu_survey){
		.cubes = tpu_alloc(program->inventory->n_cubes, sizeof(*survey->cubes)),
	};
	for (size_t i = 0; i < n_slices; i++)
		tpu_slice_mark_hosts(&slices[i], masks);
	return survey_pods(program, masks, deadline_ms, survey, err);
}
