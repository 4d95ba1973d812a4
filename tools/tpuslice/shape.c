/* tpuslice shape: what a shape or accelerator type means, with no cluster. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/model/request/request.h"
#include "tools/tpuslice/cli.h"

static enum tpu_status read_request(const char *spec, const char *type, struct tpu_request *request,
				    struct tpu_error *err)
{
	bool is_shape = !isalpha((unsigned char)spec[strspn(spec, " \t")]);
	const struct tpu_generation *named;

	if (type && tpu_request_set(request, "tpu-type", type, err) != TPU_OK)
		return err->code;
	named = request->generation;
	if (!is_shape && (request->type_chips || request->type_shape.n_axes))
		return tpu_fail(err, TPU_BAD_INPUT, "%.40s is a type already; leave out --type",
				spec);
	if (tpu_request_set(request, is_shape ? "tpu-topology" : "tpu-type", spec, err) != TPU_OK)
		return err->code;
	if (named && named != request->generation)
		return tpu_fail(err, TPU_BAD_INPUT, "%.40s is not a %s; leave out --type", spec,
				named->name);
	return TPU_OK;
}

/* For a shape that some generation has. */
static const struct tpu_generation *newest_with(struct tpu_shape shape)
{
	size_t index = 0;

	while (tpu_shape_check(tpu_generation_at(index), shape, NULL) != TPU_OK)
		index++;
	return tpu_generation_at(index);
}

static int describe(const struct tpu_generation *generation, struct tpu_shape shape, bool as_json)
{
	struct tpu_name type = tpu_accelerator_type(generation, shape);
	uint32_t n_hosts = tpu_shape_hosts(shape, TPU_HOST_CHIPS);
	uint32_t n_chips = tpu_shape_chips(shape);
	uint32_t n_cubes = n_hosts / TPU_CUBE_HOSTS;
	struct json_object *root;

	if (!as_json) {
		printf("%s on %s is a %s: %u chip%s on %u host%s", tpu_shape_name(shape).text,
		       generation->name, type.text, n_chips, tpu_plural(n_chips), n_hosts,
		       tpu_plural(n_hosts));
		if (generation->n_axes == 3 && n_cubes)
			printf(" in %u cube%s", n_cubes, tpu_plural(n_cubes));
		printf("\n");
		return TPU_EXIT_OK;
	}
	root = json_object_new_object();
	tpu_json_set_string(root, "generation", generation->name);
	tpu_json_set_string(root, "topology", tpu_shape_name(shape).text);
	tpu_json_set_int(root, "chips", n_chips);
	tpu_json_set_int(root, "hosts", n_hosts);
	tpu_json_set_string(root, "accelerator_type", type.text);
	return tpu_cli_print_json(root);
}

int tpu_command_shape(int argc, char **argv)
{
	const char *type = NULL;
	bool as_json = false;
	const struct tpu_cli_option options[] = {
		{ "type", "TYPE", "a generation or accelerator type, as for --tpu-type",
		  .text = &type },
		TPU_JSON_OPTION(&as_json),
	};
	const struct tpu_cli_usage usage = {
		.operands = "SPEC",
		.min_operands = 1,
		.max_operands = 1,
		.description =
			"Check a shape or an accelerator type, with no cluster. A shape alone is\n"
			"taken for the newest generation that has it.",
		.examples = "tpuslice shape 8x8x8\n"
			    "tpuslice shape v5p-1024\n"
			    "tpuslice shape 4x4 --type v5e --json\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_request request = { 0 };
	struct tpu_cli_arguments arguments;
	struct tpu_shape shape;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (read_request(arguments.operands[0], type, &request, &err) != TPU_OK ||
	    tpu_request_shape(&request, &shape, &err) != TPU_OK)
		return tpu_cli_fail(&err);
	if (!shape.n_axes) {
		shape = tpu_shape_near_chips(request.generation, TPU_CUBE_HOSTS * TPU_HOST_CHIPS);
		tpu_error_set(&err, TPU_BAD_INPUT, "%s is a generation; add a size, as in %s",
			      request.generation->name,
			      tpu_accelerator_type(request.generation, shape).text);
		return tpu_cli_fail(&err);
	}
	return describe(request.generation ? request.generation : newest_with(shape), shape,
			as_json);
}
