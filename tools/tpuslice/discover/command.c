/* tpuslice discover: the inventory and Slurm's node lines from the fabric, or the drift from it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/fabric/fabric.h"
#include "lib/model/config/slurm_conf.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/discover/explore.h"
#include "tools/tpuslice/discover/overwrite.h"

struct options {
	const char *config;
	const char *inventory;
	const char *nodes;
	uint32_t timeout_s;
	bool drift;
	bool json;
};

struct explorer {
	struct tpu_fabric *fabric;
	struct tpu_draft draft;
	struct tpu_text inventory;
	struct tpu_text nodes;
};

static enum tpu_status write_files(const struct explorer *explorer, const struct options *options,
				   struct tpu_error *err)
{
	const char *inventory = tpu_text_peek(&explorer->inventory);
	const char *nodes = tpu_text_peek(&explorer->nodes);
	const struct tpu_config *config = explorer->draft.config;
	enum tpu_status status = TPU_OK;

	/* Far likelier a wrong project or a lost permission than the end of all hardware. */
	if (!explorer->draft.n_entries)
		return tpu_fail(err, TPU_NOT_FOUND,
				"the fabric lists no TPU hosts that can be sliced; check the "
				"project, the zone and the token's rights");
	if ((options->inventory &&
	     tpu_inventory_file_check(options->inventory, inventory, config, err)) ||
	    (options->nodes && tpu_nodes_file_check(options->nodes, nodes, config, err)))
		return err->code;
	if (options->inventory)
		status = tpu_file_update(options->inventory, inventory, 0644, err);
	if (status == TPU_OK && options->nodes)
		status = tpu_file_update(options->nodes, nodes, 0644, err);
	return status;
}

static enum tpu_exit print_json(const struct explorer *explorer)
{
	struct json_object *report = json_object_new_object();
	struct json_object *list = tpu_json_add_array(report, "drift");

	tpu_json_set_string(report, "inventory", tpu_text_peek(&explorer->inventory));
	tpu_json_set_string(report, "nodes", tpu_text_peek(&explorer->nodes));

	for (size_t i = 0; i < explorer->draft.n_drift; i++) {
		const struct tpu_drift *drift = &explorer->draft.drift[i];
		struct json_object *item = tpu_json_push_object(list);

		tpu_json_set_string(item, "cube", drift->cube);
		tpu_json_set_string(item, "kind", drift->kind);
		tpu_json_set_string(item, "text", drift->text);
	}
	return tpu_cli_print_json(report);
}

static enum tpu_exit report(const struct explorer *explorer, const struct options *options)
{
	const struct tpu_draft *draft = &explorer->draft;

	if (options->json)
		return print_json(explorer);
	if (!options->drift && !options->inventory && !options->nodes) {
		fputs(tpu_text_peek(&explorer->inventory), stdout);
		return TPU_EXIT_OK;
	}
	for (size_t i = 0; i < draft->n_drift; i++)
		printf("%-9s %s: %s\n", draft->drift[i].kind, draft->drift[i].cube,
		       draft->drift[i].text);
	if (!draft->n_drift)
		puts("The inventory matches the fabric.");
	return TPU_EXIT_OK;
}

static enum tpu_exit discover(const struct tpu_config *config, const struct options *options)
{
	struct explorer explorer = { .draft = { .config = config } };
	int64_t deadline_ms = tpu_now_ms() + 1000LL * options->timeout_s;
	enum tpu_exit exit_status;
	struct tpu_error err;

	tpu_text_printf(&explorer.inventory, TPU_INVENTORY_HEADING);
	tpu_text_printf(&explorer.nodes, TPU_NODES_HEADING);
	/* Listing starts no operation, so it needs no state directory. */
	tpu_fabric_create(config, "", &explorer.fabric);
	if (tpu_draft_explore(&explorer.draft, explorer.fabric, deadline_ms, true, &err) !=
		    TPU_OK ||
	    tpu_draft_write(&explorer.draft, &explorer.inventory, &explorer.nodes, &err) !=
		    TPU_OK ||
	    (!options->drift && write_files(&explorer, options, &err) != TPU_OK))
		exit_status = tpu_cli_fail(&err);
	else
		exit_status = report(&explorer, options);
	if (options->drift && explorer.draft.n_drift)
		exit_status = TPU_EXIT_FAILED;
	tpu_text_clear(&explorer.inventory);
	tpu_text_clear(&explorer.nodes);
	tpu_draft_clear(&explorer.draft);
	tpu_fabric_destroy(explorer.fabric);
	return exit_status;
}

static enum tpu_status load_config(const struct options *options, struct tpu_config **config,
				   struct tpu_error *err)
{
	char *slurm_conf = tpu_slurm_conf_find();
	char *path = options->config ? tpu_strdup(options->config) : tpu_config_path(slurm_conf);
	enum tpu_status status = tpu_config_load(path, config, err);

	free(slurm_conf);
	free(path);
	return status;
}

int tpu_command_discover(int argc, char **argv)
{
	struct options options = { .timeout_s = 600 };
	const struct tpu_cli_option rows[] = {
		{ "config", "FILE", "read this instead of tpuslice.conf", .text = &options.config },
		{ "inventory", "FILE", "replace FILE with the Pod and Cube lines",
		  .text = &options.inventory },
		{ "nodes", "FILE", "replace FILE with the NodeName lines for slurm.conf",
		  .text = &options.nodes },
		{ "drift", NULL, "only compare; the exit status is 1 if anything differs",
		  .flag = &options.drift },
		{ "timeout", "SECONDS", "give up after this long (600)",
		  .number = &options.timeout_s },
		TPU_JSON_OPTION(&options.json),
	};
	const struct tpu_cli_usage usage = {
		.description =
			"Prints or writes the inventory that the fabric shows, with hosts in tree\n"
			"order. It needs the fabric's token, but no running Slurm.",
		.examples = "tpuslice discover --inventory inventory.conf --nodes nodes.conf\n"
			    "tpuslice discover --drift\n",
		.options = rows,
		.n_options = TPU_COUNT(rows),
	};
	struct tpu_cli_arguments arguments;
	struct tpu_config *config;
	enum tpu_exit exit_status;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (options.drift && (options.inventory || options.nodes))
		return tpu_cli_usage_error(argv[0], "--drift writes no files");
	if (options.inventory && options.nodes && strcmp(options.inventory, options.nodes) == 0)
		return tpu_cli_usage_error(argv[0], "--inventory and --nodes need a file each");
	if (load_config(&options, &config, &err) != TPU_OK)
		return tpu_cli_fail(&err);
	exit_status = discover(config, &options);
	tpu_config_destroy(config);
	return exit_status;
}
