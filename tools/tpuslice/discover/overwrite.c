#include "tools/tpuslice/discover/overwrite.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/file.h"
#include "lib/model/config/scanner.h"
#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/discover/explore.h"

struct file_kind {
	/* Whether the draft has taken over what this statement says. line is its plain form. */
	bool (*is_carried)(const struct tpu_statement *statement, const char *line,
			   const struct tpu_config *config);
	const char *heading;
	const char *advice;
};

/* line ends with a newline. */
static bool has_line(const char *text, const char *line)
{
	for (const char *found = text; (found = strstr(found, line)); found++)
		if (found == text || found[-1] == '\n')
			return true;
	return false;
}

static const char *value_of(const struct tpu_statement *statement, const char *key)
{
	for (size_t i = 0; i < statement->n_pairs; i++)
		if (strcasecmp(statement->pairs[i].key, key) == 0)
			return statement->pairs[i].value.data;
	return NULL;
}

/* A draft starts from the configuration, so it knows nothing of a file that is not included. */
static bool is_listed_entry(const struct tpu_statement *statement, const char *line,
			    const struct tpu_config *config)
{
	const char *name = value_of(statement, "Pod");
	const struct tpu_pod *pod = name ? tpu_inventory_pod(&config->inventory, name) : NULL;

	return pod && tpu_fabric_can_list(pod->fabric) && has_line(config->flattened, line);
}

static bool names_listed_hosts(const struct tpu_statement *statement, const char *line,
			       const struct tpu_config *config)
{
	const struct tpu_inventory *known = &config->inventory;
	const char *list = value_of(statement, "NodeName");
	const char *instance = value_of(statement, "NodeHostname");
	struct tpu_names names = { 0 };
	bool listed = list && statement->n_pairs == (instance ? 2 : 1) &&
		      tpu_hostlist_expand(list, known->n_named_hosts, &names, NULL) == TPU_OK;

	(void)line;
	for (size_t i = 0; listed && i < names.count; i++) {
		uint32_t host = tpu_inventory_host(known, names.items[i]);

		listed = host != TPU_NO_HOST &&
			 tpu_fabric_can_list(tpu_inventory_pod_of(known, host)->fabric) &&
			 (!instance || strcmp(instance, known->hosts[host].instance) == 0);
	}
	tpu_names_clear(&names);
	return listed;
}

/* The first line with a statement that would be lost, or 0. */
static uint32_t find_statement(const struct file_kind *kind, const char *text, const char *drafted,
			       const struct tpu_config *config)
{
	struct tpu_scanner scanner = { .next = text, .line = 1 };
	struct tpu_statement statement = { 0 };
	uint32_t lost = 0;

	while (!lost) {
		struct tpu_text line = { 0 };

		if (tpu_scanner_next(&scanner, &statement, NULL) != TPU_OK) {
			lost = scanner.line;
			break;
		}
		if (!statement.n_pairs)
			break;
		tpu_statement_format(&statement, &line);
		if (!has_line(drafted, line.data) &&
		    !kind->is_carried(&statement, line.data, config))
			lost = statement.line;
		tpu_text_clear(&line);
	}
	tpu_statement_clear(&statement);
	return lost;
}

/* The first line with a comment other than the heading, or 0. */
static uint32_t find_comment(const char *text, const char *heading)
{
	for (uint32_t line = 1; *text; text++) {
		if (*text == '#' && (strcspn(text, "\r\n") != strlen(heading) - 1 ||
				     strncmp(text, heading, strlen(heading) - 1) != 0))
			return line;
		line += *text == '\n';
	}
	return 0;
}

static enum tpu_status check(const struct file_kind *kind, const char *path, const char *drafted,
			     const struct tpu_config *config, struct tpu_error *err)
{
	size_t length;
	char *text;
	enum tpu_status status = tpu_file_read(path, TPU_CONFIG_MAX_BYTES, &text, &length, err);
	uint32_t line;

	if (status != TPU_OK)
		return status == TPU_NOT_FOUND ? TPU_OK : status;
	if (strlen(text) != length)
		status = tpu_fail(err, TPU_CONFLICT, "%s is not text; name another file", path);
	else if ((line = find_statement(kind, text, drafted, config)))
		status = tpu_fail(err, TPU_CONFLICT,
				  "%s:%u: this line would be lost, so nothing was written; %s",
				  path, line, kind->advice);
	else if ((line = find_comment(text, kind->heading)))
		status = tpu_fail(err, TPU_CONFLICT,
				  "%s:%u: this comment would be lost, so nothing was written; "
				  "move it to the file that includes this one",
				  path, line);
	free(text);
	return status;
}

enum tpu_status tpu_inventory_file_check(const char *path, const char *drafted,
					 const struct tpu_config *config, struct tpu_error *err)
{
	static const struct file_kind kind = {
		is_listed_entry, TPU_INVENTORY_HEADING,
		"--inventory takes a file that tpuslice.conf includes, with only the pods and "
		"cubes of compute and gke, or a new file"
	};

	return check(&kind, path, drafted, config, err);
}

enum tpu_status tpu_nodes_file_check(const char *path, const char *drafted,
				     const struct tpu_config *config, struct tpu_error *err)
{
	static const struct file_kind kind = {
		names_listed_hosts, TPU_NODES_HEADING,
		"put settings on a NodeName=DEFAULT line before its Include, and other nodes "
		"outside it, or give --nodes a new file and merge the two"
	};

	return check(&kind, path, drafted, config, err);
}
