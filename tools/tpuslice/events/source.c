#include "tools/tpuslice/events/source.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/timestamp.h"
#include "lib/client/controller.h"
#include "lib/client/time.h"
#include "lib/model/inventory/hostlist.h"

/* A line that was written sooner after its event does not say so. */
#define LATE_S 5

enum tpu_status tpu_events_locate(const char *given, char **directory, struct tpu_error *err)
{
	struct tpu_controller controller = { 0 };
	enum tpu_status status = given ? TPU_OK : tpu_controller_load(&controller, err);
	const char *found = given ? given : controller.state_directory;
	char *log = status == TPU_OK ? tpu_format("%s/" TPU_EVENT_LOG, found) : NULL;

	if (log && (access(found, R_OK | X_OK) != 0 || (access(log, R_OK) != 0 && errno != ENOENT)))
		status =
			tpu_fail(err, TPU_IO, "cannot read %s: %s%s", log, strerror(errno),
				 given ? "" : "; run this on the controller, as root or SlurmUser");
	*directory = status == TPU_OK ? tpu_strdup(found) : NULL;
	tpu_controller_clear(&controller);
	free(log);
	return status;
}

enum tpu_status tpu_events_period(const char *since_text, const char *until_text, time_t *since,
				  time_t *until, struct tpu_error *err)
{
	if (since_text && tpu_time_parse(since_text, true, since, err) != TPU_OK)
		return tpu_error_prefix(err, "--since");
	if (until_text && tpu_time_parse(until_text, true, until, err) != TPU_OK)
		return tpu_error_prefix(err, "--until");
	if (since_text && until_text && *since > *until)
		return tpu_fail(err, TPU_BAD_INPUT, "--since, %s, is after --until, %s",
				tpu_timestamp_local(*since).text, tpu_timestamp_local(*until).text);
	return TPU_OK;
}

static void add_run(struct tpu_host_choice *choice, const struct tpu_inventory *inventory,
		    uint32_t first, uint32_t count)
{
	for (uint32_t id = first; id < first + count; id++)
		tpu_host_ids_add(&choice->ids, inventory->hosts[id].name, 0);
}

static bool add_known(struct tpu_host_choice *choice, const struct tpu_inventory *inventory,
		      const char *name)
{
	const struct tpu_cube *cube = tpu_inventory_cube(inventory, name);
	uint32_t host = tpu_inventory_host(inventory, name);

	if (host != TPU_NO_HOST) {
		add_run(choice, inventory, host, 1);
		return true;
	}
	for (uint32_t i = 0; i < inventory->n_fixed; i++) {
		if (strcmp(inventory->fixed[i].name, name) == 0) {
			add_run(choice, inventory, inventory->fixed[i].first_host,
				inventory->fixed[i].n_hosts);
			return true;
		}
	}
	if (cube)
		add_run(choice, inventory, (cube - inventory->cubes) * TPU_CUBE_HOSTS,
			TPU_CUBE_HOSTS);
	return cube;
}

enum tpu_status tpu_host_choice_add(struct tpu_host_choice *choice, const char *list,
				    bool asks_slurm, struct tpu_error *err)
{
	struct tpu_controller controller = { 0 };
	struct tpu_config *config = NULL;
	struct tpu_names names = { 0 };
	enum tpu_status status =
		tpu_hostlist_expand(list, (size_t)TPU_MAX_CUBES * TPU_CUBE_HOSTS, &names, err);

	if (status == TPU_OK && !names.count)
		status = tpu_fail(err, TPU_BAD_INPUT, "name a host or a cube");
	if (status == TPU_OK && asks_slurm)
		status = tpu_controller_load(&controller, err);
	if (status == TPU_OK && asks_slurm)
		status = tpu_controller_config(&controller, &config, err);
	for (size_t i = 0; status == TPU_OK && i < names.count; i++) {
		if (!config)
			tpu_host_ids_add(&choice->ids, names.items[i], 0);
		else if (!add_known(choice, &config->inventory, names.items[i]))
			status = tpu_fail(
				err, TPU_NOT_FOUND,
				"no TPU host or cube is named %.80s; `tpuslice map` shows them",
				names.items[i]);
	}
	choice->n_chosen = choice->ids.n_hosts;
	tpu_names_clear(&names);
	tpu_config_destroy(config);
	tpu_controller_clear(&controller);
	return status;
}

void tpu_event_print(const struct tpu_event *event, bool json)
{
	struct json_object *object = json ? tpu_event_json(event) : NULL;
	struct tpu_text line = { 0 };

	if (object) {
		puts(tpu_json_text(object));
		json_object_put(object);
		return;
	}
	tpu_text_printf(&line, "%s  %-9s  %-9s  ", tpu_timestamp_local(event->time).text,
			tpu_event_kind_name(event->kind), event->by ? event->by : event->actor);
	if (event->job)
		tpu_text_printf(&line, "job %u", event->job);
	if (event->job && event->user)
		tpu_text_printf(&line, " (%s%s%s)", event->user, event->account ? ", " : "",
				event->account ? event->account : "");
	tpu_text_printf(&line, "%s%s", event->job ? ": " : "", event->detail);
	if (event->at && event->at < event->time - LATE_S && event->kind != TPU_EVENT_GAP)
		tpu_text_printf(&line, " (at %s)", tpu_timestamp_local(event->at).text);
	tpu_make_printable(line.data);
	puts(line.data);
	tpu_text_clear(&line);
}
