/* tpuslice pathways: an elastic head that runs the resource manager and the proxy of Pathways. */
#include <stdio.h>
#include <stdlib.h>

#include "lib/client/controller.h"
#include "lib/node/fence/fence.h"
#include "tools/tpuslice/elastic/head.h"
#include "tools/tpuslice/elastic/own_file.h"
#include "tools/tpuslice/elastic/pathways.h"

/* The images declare these beside the ports that a flag sets. 8080 is megascale's. */
#define IMAGE_PORTS "8080,29002,29006"
#define INSECURE_VARIABLE "IFRT_PROXY_USE_INSECURE_GRPC_CREDENTIALS"

/* Only slurmctld knows which generation, and which kind of host, the request comes to. */
static void learn_hardware(const struct tpu_head *head, struct tpu_pathways *pathways)
{
	pathways->head = head->address;
	pathways->generation = head->trial.record.request.generation;
	pathways->shape = head->trial.record.target.shape;
	pathways->chips_per_host = head->trial.record.chips_per_host;
}

/* Frees script. */
static enum tpu_status serve(struct tpu_head *head, const char *name, char *script, uint32_t port,
			     struct tpu_error *err)
{
	enum tpu_status status = tpu_head_serve(head, name, script, port, err);

	free(script);
	return status;
}

static enum tpu_status start_services(struct tpu_head *head, struct tpu_pathways *pathways,
				      struct tpu_error *err)
{
	struct tpu_name type;

	learn_hardware(head, pathways);
	if (tpu_pathways_instance_type(pathways, &type, err) ||
	    serve(head, "the resource manager", tpu_pathways_manager(pathways, type.text),
		  pathways->ports[TPU_PATHWAYS_MANAGER], err))
		return err->code;
	return serve(head, "the proxy", tpu_pathways_proxy(pathways),
		     pathways->ports[TPU_PATHWAYS_PROXY], err);
}

static enum tpu_status write_env_file(const struct tpu_pathways_variable *variables,
				      const char *env_file, struct tpu_tether self,
				      struct tpu_error *err)
{
	struct tpu_text text = { 0 };
	enum tpu_status status;

	tpu_text_printf(&text, TPU_ENV_FILE_TITLE "# %s\n", tpu_tether_format(self).text);
	for (size_t i = 0; i < TPU_PATHWAYS_CLIENT_VARIABLES; i++) {
		tpu_text_printf(&text, "export %s", variables[i].name);
		tpu_text_shell_word(&text, "=", variables[i].value);
		/* The proxy has inherited it, and a client must agree. The file's count of lines is
		 * fixed. */
		if (i == 0 && getenv(INSECURE_VARIABLE))
			tpu_text_shell_word(&text, " " INSECURE_VARIABLE "=",
					    getenv(INSECURE_VARIABLE));
		tpu_text_printf(&text, "\n");
	}
	status = tpu_own_file_write(env_file, text.data, self, err);
	tpu_text_clear(&text);
	if (status == TPU_OK)
		fprintf(stderr, "tpuslice: Pathways is ready; a client sources %s\n", env_file);
	return status;
}

/* The variables go to the client alone: a slice that is submitted later must not inherit them. */
static enum tpu_status admit_client(struct tpu_head *head, const struct tpu_pathways *pathways,
				    const char *env_file, struct tpu_error *err)
{
	struct tpu_pathways_variable client[TPU_PATHWAYS_CLIENT_VARIABLES];
	struct tpu_variables variables = { 0 };
	enum tpu_status status;

	tpu_pathways_client(pathways, client);
	for (size_t i = 0; i < TPU_COUNT(client); i++)
		tpu_variables_set(&variables, client[i].name, "%s", client[i].value);
	head->command.variables = &variables;
	status = variables.err.code ? tpu_fail(err, variables.err.code, "%s", variables.err.text)
				    : write_env_file(client, env_file, head->order.tether, err);
	if (status == TPU_OK)
		status = tpu_head_work(head, err);
	head->command.variables = NULL;
	tpu_variables_clear(&variables);
	return status;
}

static int be_head(const struct tpu_elastic_options *options, struct tpu_pathways *pathways,
		   const char *env_file)
{
	static struct tpu_head head; /* too large for the stack */
	char default_file[64];
	enum tpu_status status;
	struct tpu_error err;
	char *worker = NULL;

	snprintf(default_file, sizeof(default_file), "./pathways-%s.env", getenv("SLURM_JOB_ID"));
	if (!env_file)
		env_file = default_file;
	status = tpu_head_open(&head, options, env_file, &err);
	if (status == TPU_OK)
		status = start_services(&head, pathways, &err);
	if (status == TPU_OK)
		worker = tpu_pathways_worker(pathways);
	if (status == TPU_OK)
		status = tpu_head_gather(&head, worker, &err);
	if (status == TPU_OK)
		status = admit_client(&head, pathways, env_file, &err);
	free(worker);
	return tpu_head_close(&head, status, &err);
}

static int run(struct tpu_elastic_options options, struct tpu_pathways *pathways,
	       const char *env_file)
{
	const uint32_t *ports = pathways->ports;
	struct tpu_controller controller;
	struct tpu_config *config = NULL;
	struct tpu_error err;
	char slice_ports[32];
	char head_ports[32];
	int exit_status;

	snprintf(head_ports, sizeof(head_ports), "%u,%u", ports[TPU_PATHWAYS_PROXY],
		 ports[TPU_PATHWAYS_MANAGER]);
	snprintf(slice_ports, sizeof(slice_ports), pathways->sidecar_image ? "%u,%u" : "%u",
		 ports[TPU_PATHWAYS_WORKER], ports[TPU_PATHWAYS_SIDECAR]);
	options.head_ports = head_ports;
	options.slice_ports = slice_ports;
	options.other_ports = IMAGE_PORTS;
	options.worker_port = ports[TPU_PATHWAYS_WORKER];
	options.keeps_max = true;
	options.request.framework = TPU_FRAMEWORK_PATHWAYS;
	/* Sound workers may be silent, whatever the site's DefaultWatchdog. */
	if (!options.request.watchdog_s)
		options.request.watchdog_s = TPU_NO_WATCHDOG;
	if (!options.head_options)
		options.head_options = "--exclusive";
	pathways->max_slices = options.limits.max_slices;
	if (tpu_controller_load(&controller, &err))
		return tpu_cli_fail(&err);
	if (tpu_controller_config(&controller, &config, &err) ||
	    tpu_pathways_settle(pathways, config, &err) ||
	    tpu_fence_check_ports(head_ports, &err) || tpu_fence_check_ports(slice_ports, &err))
		exit_status = tpu_cli_fail(&err);
	else if (tpu_head_is_here())
		exit_status = be_head(&options, pathways, env_file);
	else
		exit_status = tpu_submit_head(&options, env_file);
	tpu_config_destroy(config);
	tpu_controller_clear(&controller);
	return exit_status;
}

static const char description[] =
	"Run Pathways on MIN to MAX slices, as 'tpuslice elastic' keeps them: the\n"
	"resource manager and the proxy on the head, and a worker on every host.\n"
	"Once MIN are up, write the client's environment to a file and run COMMAND in\n"
	"it. With no COMMAND, serve until cancelled.";

int tpu_command_pathways(int argc, char **argv)
{
	struct tpu_pathways pathways = { .ports = { [TPU_PATHWAYS_PROXY] = 29000,
						    [TPU_PATHWAYS_MANAGER] = 29001,
						    [TPU_PATHWAYS_WORKER] = 29005,
						    [TPU_PATHWAYS_SIDECAR] = 50051 } };
	const char **flags = pathways.extra_flags;
	uint32_t *ports = pathways.ports;
	const char *env_file = NULL;
	const struct tpu_cli_option own[] = {
		{ "scratch", "URL", "gs://... for Pathways' own files", .text = &pathways.scratch },
		{ "env-file", "FILE", "for clients (pathways-JOB.env)", .text = &env_file },
		{ "server-image", "IMAGE", "of the resource manager and the workers",
		  .text = &pathways.server_image },
		{ "proxy-image", "IMAGE", "of the proxy", .text = &pathways.proxy_image },
		{ "sidecar-image", "IMAGE", "run colocated Python beside each worker",
		  .text = &pathways.sidecar_image },
		{ "launcher", "WORDS", "runs the image %i", .text = &pathways.launcher },
		{ "flag-names", "OLD=NEW", "renames flags", .text = &pathways.flag_names },
		{ "manager-flags", "WORDS", "more flags", .text = &flags[TPU_PATHWAYS_MANAGER] },
		{ "proxy-flags", "WORDS", "more flags", .text = &flags[TPU_PATHWAYS_PROXY] },
		{ "worker-flags", "WORDS", "more flags", .text = &flags[TPU_PATHWAYS_WORKER] },
		{ "proxy-port", "PORT", "(29000)", .number = &ports[TPU_PATHWAYS_PROXY] },
		{ "manager-port", "PORT", "(29001)", .number = &ports[TPU_PATHWAYS_MANAGER] },
		{ "worker-port", "PORT", "(29005)", .number = &ports[TPU_PATHWAYS_WORKER] },
		{ "sidecar-port", "PORT", "(50051)", .number = &ports[TPU_PATHWAYS_SIDECAR] },
	};
	const struct tpu_cli_usage usage = {
		.operands = "[COMMAND]...",
		.description = description,
		.examples =
			"tpuslice pathways --tpu-topology=8x8x8 --tpu-slices=3-4 python train.py\n"
			"tpuslice pathways --tpu-type=v6e-16 --env-file=pathways.env\n",
		.options = own,
		.n_options = TPU_COUNT(own),
	};
	struct tpu_elastic_options options;
	enum tpu_exit exit_status;

	if (!tpu_elastic_parse(argc, argv, &usage, &options, &exit_status))
		return exit_status;
	if (options.request.framework && options.request.framework != TPU_FRAMEWORK_PATHWAYS)
		return tpu_cli_usage_error(argv[0],
					   "the framework is pathways; drop --tpu-framework");
	return run(options, &pathways, env_file);
}
