/* tpuslice history HOST: the faults and drains of a host or a cube, and what they cost. */
#include "tools/tpuslice/events/source.h"
#include "tools/tpuslice/report/output.h"

static bool is_about_hosts(const struct tpu_event *event)
{
	return (event->kind >= TPU_EVENT_FAULT && event->kind <= TPU_EVENT_RETURN) ||
	       event->kind == TPU_EVENT_NOTE;
}

/* Prints them if array is NULL. */
static enum tpu_status list_events(const char *directory, struct tpu_host_choice *choice,
				   struct json_object *array, struct tpu_error *err)
{
	struct tpu_event_reader reader;
	struct tpu_event event;
	enum tpu_status status = tpu_event_reader_open(&reader, directory, 0, err);

	while (status == TPU_OK && tpu_event_reader_next(&reader, &event)) {
		if (!is_about_hosts(&event) || !tpu_host_choice_meets(choice, event.hosts))
			continue;
		if (array)
			tpu_json_push(array, tpu_event_json(&event));
		else
			tpu_event_print(&event, false);
	}
	if (status == TPU_OK && reader.error.code)
		status = tpu_fail(err, TPU_IO, "%s", reader.error.text);
	tpu_event_reader_close(&reader);
	return status;
}

static enum tpu_status add_up(const char *directory, struct tpu_host_choice *choice,
			      struct tpu_offence *sum, struct tpu_error *err)
{
	struct tpu_report report = { .until = time(NULL) };
	enum tpu_status status = tpu_report_load(&report, directory, err);

	for (size_t i = 0; status == TPU_OK && i < report.n_offences; i++)
		if (tpu_host_choice_meets(choice, tpu_word(&report, report.offences[i].hosts)))
			tpu_offence_add(sum, &report.offences[i]);
	tpu_report_clear(&report);
	return status;
}

static void print_sum(const char *name, const struct tpu_offence *sum)
{
	printf("%s has had %u fault%s", name, sum->n_faults, tpu_plural(sum->n_faults));
	if (sum->n_faults)
		printf(", and was broken for %s chip-hours. %u job%s hit, and lost %s chip-hours",
		       tpu_chip_hours(sum->broken_chip_s).text, sum->n_jobs,
		       sum->n_jobs == 1 ? " was" : "s were", tpu_chip_hours(sum->job_chip_s).text);
	printf(".\n");
}

int tpu_print_host_history(const char *name, bool json)
{
	struct json_object *object = json_object_new_object();
	struct tpu_host_choice choice = { 0 };
	struct tpu_offence sum = { 0 };
	char *directory = NULL;
	struct tpu_error err;
	enum tpu_status status = tpu_host_choice_add(&choice, name, true, &err);

	tpu_json_set_string(object, "name", name);
	if (status == TPU_OK)
		status = tpu_events_locate(NULL, &directory, &err);
	if (status == TPU_OK)
		status = list_events(directory, &choice,
				     json ? tpu_json_add_array(object, "events") : NULL, &err);
	/* Faults are counted only where a watcher has run. */
	if (status == TPU_OK && add_up(directory, &choice, &sum, NULL) == TPU_OK) {
		tpu_offence_write(object, &sum);
		if (!json)
			print_sum(name, &sum);
	}
	tpu_host_ids_clear(&choice.ids);
	free(directory);
	if (status == TPU_OK && json)
		return tpu_cli_print_json(object);
	json_object_put(object);
	return status == TPU_OK ? TPU_EXIT_OK : tpu_cli_fail(&err);
}
