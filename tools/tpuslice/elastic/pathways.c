#include "tools/tpuslice/elastic/pathways.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IMAGE_MARK "%i"
#define OLD_ELASTIC_COUNT "num_elastic_slices" /* by which sites' settings know that flag */

/* A worker that fails this often in a row, each time this soon, is taken not to start at all. */
#define MAX_FALSE_STARTS 5
#define FALSE_START_S 30

enum flag {
	PORT,
	SCRATCH,
	NODE_TYPE,
	INSTANCE_COUNT,
	INSTANCE_TYPE,
	MANAGER_ADDRESS,
	ELASTIC_COUNT,
	SIDECAR_NAME,
};

static const char *const flag_names[] = {
	[PORT] = "server_port",
	[SCRATCH] = "gcs_scratch_location",
	[NODE_TYPE] = "node_type",
	[INSTANCE_COUNT] = "instance_count",
	[INSTANCE_TYPE] = "instance_type",
	[MANAGER_ADDRESS] = "resource_manager_address",
	[ELASTIC_COUNT] = "num_elastic_instances",
	[SIDECAR_NAME] = "sidecar_name",
};

static const struct {
	const char *generation;
	const char *prefix;
} instance_prefixes[] = {
	{ "v4", "tpuv4" },   { "v5p", "tpuv5" },  { "tpu7x", "tpu7x" },
	{ "v5e", "tpuv5e" }, { "v6e", "tpuv6e" },
};

static const char *next_pair(const char *pair)
{
	const char *comma = strchr(pair, ',');

	return comma ? comma + 1 : NULL;
}

static bool renames(const char *pair, enum flag flag)
{
	if (flag == ELASTIC_COUNT && tpu_starts_with(pair, OLD_ELASTIC_COUNT "="))
		return true;
	return tpu_starts_with(pair, flag_names[flag]) && pair[strlen(flag_names[flag])] == '=';
}

static enum tpu_status check_flag_names(const char *pairs, struct tpu_error *err)
{
	for (const char *pair = pairs; pair; pair = next_pair(pair)) {
		bool known = false;

		for (enum flag flag = 0; flag < TPU_COUNT(flag_names); flag++)
			known |= renames(pair, flag);
		if (!known)
			return tpu_fail(
				err, TPU_BAD_INPUT,
				"\"%.*s\" renames no flag of Pathways; write OLD=NEW, as in "
				"num_elastic_instances=num_elastic_slices",
				(int)strcspn(pair, ","), pair);
	}
	return TPU_OK;
}

static enum tpu_status check_ports(const uint32_t *ports, struct tpu_error *err)
{
	for (size_t part = 0; part < TPU_PATHWAYS_PARTS; part++) {
		if (!ports[part] || ports[part] > UINT16_MAX)
			return tpu_fail(err, TPU_BAD_INPUT, "%u is no port; choose from 1 to %d",
					ports[part], UINT16_MAX);
	}
	if (ports[TPU_PATHWAYS_MANAGER] == ports[TPU_PATHWAYS_PROXY] ||
	    ports[TPU_PATHWAYS_WORKER] == ports[TPU_PATHWAYS_SIDECAR])
		return tpu_fail(err, TPU_BAD_INPUT,
				"two parts of Pathways on one host have the same port; change one");
	return TPU_OK;
}

enum tpu_status tpu_pathways_settle(struct tpu_pathways *pathways, const struct tpu_config *config,
				    struct tpu_error *err)
{
	const struct {
		const char **value;
		const char *of_site;
		const char *option;
		const char *key;
	} needs[] = {
		{ &pathways->launcher, config->pathways_launcher, "launcher", "Launcher" },
		{ &pathways->server_image, config->pathways_server_image, "server-image",
		  "ServerImage" },
		{ &pathways->proxy_image, config->pathways_proxy_image, "proxy-image",
		  "ProxyImage" },
		{ &pathways->scratch, config->pathways_scratch, "scratch", "Scratch" },
	};

	for (size_t i = 0; i < TPU_COUNT(needs); i++) {
		if (!*needs[i].value)
			*needs[i].value = needs[i].of_site;
		if (!*needs[i].value || !**needs[i].value)
			return tpu_fail(err, TPU_BAD_INPUT,
					"Pathways needs --%s, or Pathways%s in tpuslice.conf",
					needs[i].option, needs[i].key);
	}
	if (!strstr(pathways->launcher, IMAGE_MARK))
		return tpu_fail(err, TPU_BAD_INPUT,
				"the launcher \"%.60s\" must have %s where the image goes",
				pathways->launcher, IMAGE_MARK);
	if (!pathways->flag_names)
		pathways->flag_names = config->pathways_flag_names;
	if (check_flag_names(pathways->flag_names, err))
		return TPU_BAD_INPUT;
	return check_ports(pathways->ports, err);
}

enum tpu_status tpu_pathways_instance_type(const struct tpu_pathways *pathways,
					   struct tpu_name *type, struct tpu_error *err)
{
	const struct tpu_generation *generation = pathways->generation;
	/* From tpu7x on, Pathways calls a generation by its name. */
	const char *prefix = generation->like ? generation->name : NULL;

	for (size_t i = 0; i < TPU_COUNT(instance_prefixes); i++)
		if (strcmp(generation->name, instance_prefixes[i].generation) == 0)
			prefix = instance_prefixes[i].prefix;
	if (!prefix)
		return tpu_fail(err, TPU_NEVER_FITS,
				"Pathways does not run on %s; choose v4 or later",
				generation->name);
	snprintf(type->text, sizeof(type->text), "%s%s:%.20s", prefix,
		 pathways->chips_per_host > TPU_HOST_CHIPS ? "1t" : "",
		 tpu_shape_name(pathways->shape).text);
	return TPU_OK;
}

/* A flag that has been renamed to nothing is left out. */
TPU_PRINTF(4)
static void add_flag(struct tpu_text *script, const struct tpu_pathways *pathways, enum flag flag,
		     const char *format, ...)
{
	const char *name = flag_names[flag];
	struct tpu_text word = { 0 };
	va_list arguments;
	char *value;

	for (const char *pair = pathways->flag_names; pair; pair = next_pair(pair)) {
		if (renames(pair, flag))
			name = pair + strcspn(pair, "=") + 1;
	}
	if (!strcspn(name, ","))
		return;
	va_start(arguments, format);
	if (vasprintf(&value, format, arguments) < 0)
		value = NULL;
	va_end(arguments);
	if (value)
		tpu_text_printf(&word, "--%.*s=%s", (int)strcspn(name, ","), name, value);
	tpu_text_shell_word(script, " ", tpu_text_peek(&word));
	tpu_text_clear(&word);
	free(value);
}

static void add_launcher(struct tpu_text *script, const struct tpu_pathways *pathways,
			 const char *image)
{
	struct tpu_text quoted = { 0 };
	char *command;

	tpu_text_shell_word(&quoted, "", image);
	command = tpu_replace(pathways->launcher, IMAGE_MARK, tpu_text_peek(&quoted));
	tpu_text_printf(script, "%s", command);
	tpu_text_clear(&quoted);
	free(command);
}

static void add_server(struct tpu_text *script, const struct tpu_pathways *pathways,
		       enum tpu_pathways_part part)
{
	add_launcher(script, pathways,
		     part == TPU_PATHWAYS_PROXY ? pathways->proxy_image : pathways->server_image);
	add_flag(script, pathways, PORT, "%u", pathways->ports[part]);
	add_flag(script, pathways, SCRATCH, "%s", pathways->scratch);
	if (part != TPU_PATHWAYS_MANAGER)
		add_flag(script, pathways, MANAGER_ADDRESS, "%s:%u", pathways->head,
			 pathways->ports[TPU_PATHWAYS_MANAGER]);
}

static void add_extra_flags(struct tpu_text *script, const struct tpu_pathways *pathways,
			    enum tpu_pathways_part part)
{
	if (pathways->extra_flags[part])
		tpu_text_printf(script, " %s", pathways->extra_flags[part]);
}

char *tpu_pathways_manager(const struct tpu_pathways *pathways, const char *instance_type)
{
	struct tpu_text script = { 0 };

	tpu_text_shell_word(&script,
			    "export TPU_SKIP_MDS_QUERY=true HOST_ADDRESS=", pathways->head);
	tpu_text_printf(&script, "\nexec ");
	add_server(&script, pathways, TPU_PATHWAYS_MANAGER);
	add_flag(&script, pathways, NODE_TYPE, "resource_manager");
	add_flag(&script, pathways, INSTANCE_COUNT, "%u", pathways->max_slices);
	add_flag(&script, pathways, INSTANCE_TYPE, "%s", instance_type);
	add_extra_flags(&script, pathways, TPU_PATHWAYS_MANAGER);
	return tpu_text_take(&script);
}

char *tpu_pathways_proxy(const struct tpu_pathways *pathways)
{
	struct tpu_text script = { 0 };

	tpu_text_shell_word(&script, "export PATHWAYS_HEAD=", pathways->head);
	tpu_text_printf(&script, "\nexec ");
	add_server(&script, pathways, TPU_PATHWAYS_PROXY);
	/* With fewer, the proxy would end when too many are missing. The head watches over MIN. */
	add_flag(&script, pathways, ELASTIC_COUNT, "%u", pathways->max_slices);
	if (pathways->sidecar_image)
		add_flag(&script, pathways, SIDECAR_NAME, "external");
	add_extra_flags(&script, pathways, TPU_PATHWAYS_PROXY);
	return tpu_text_take(&script);
}

char *tpu_pathways_worker(const struct tpu_pathways *pathways)
{
	struct tpu_text script = { 0 };

	/* spank_tpu has set these for a job of one slice. */
	tpu_text_printf(&script,
			"export MEGASCALE_NUM_SLICES=%u MEGASCALE_SLICE_ID=\"$TPUSLICE_SLICE_ID\"",
			pathways->max_slices);
	tpu_text_shell_word(&script, " MEGASCALE_COORDINATOR_ADDRESS=", pathways->head);
	tpu_text_shell_word(&script, " PATHWAYS_HEAD=", pathways->head);
	if (pathways->sidecar_image) {
		tpu_text_printf(&script, "\n{ GRPC_SERVER_ADDRESS=127.0.0.1:%u ",
				pathways->ports[TPU_PATHWAYS_SIDECAR]);
		add_launcher(&script, pathways, pathways->sidecar_image);
		add_extra_flags(&script, pathways, TPU_PATHWAYS_SIDECAR);
		tpu_text_printf(&script,
				"; echo 'tpuslice: the sidecar has ended' >&2; kill $$; } &");
	}
	tpu_text_printf(&script, "\nfailures=0\nwhile began=$(date +%%s); do\n");
	add_server(&script, pathways, TPU_PATHWAYS_WORKER);
	add_extra_flags(&script, pathways, TPU_PATHWAYS_WORKER);
	tpu_text_printf(
		&script,
		"\nstatus=$? failures=$((failures + 1))\n"
		"[ $status != 0 ] && [ $(($(date +%%s) - began)) -lt %d ] || failures=0\n"
		"[ $failures -lt %d ] || exit $status\n"
		"[ $status = 0 ] || "
		"echo \"tpuslice: the worker ended with status $status; it starts again\" >&2\n"
		"sleep 1\ndone",
		FALSE_START_S, MAX_FALSE_STARTS);
	return tpu_text_take(&script);
}

void tpu_pathways_client(const struct tpu_pathways *pathways,
			 struct tpu_pathways_variable variables[TPU_PATHWAYS_CLIENT_VARIABLES])
{
	variables[0] = (struct tpu_pathways_variable){ "JAX_PLATFORMS", "proxy" };
	variables[1] = (struct tpu_pathways_variable){ "XCLOUD_ENVIRONMENT", "GCP" };
	variables[2].name = "JAX_BACKEND_TARGET";
	snprintf(variables[2].value, sizeof(variables[2].value), "grpc://%s:%u", pathways->head,
		 pathways->ports[TPU_PATHWAYS_PROXY]);
}
