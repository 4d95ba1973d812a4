/* The report for programs and for spreadsheets. Its rows add up to the whole. */
#include <string.h>

#include "lib/base/json.h"
#include "tools/tpuslice/report/output.h"

static void add_classes(struct json_object *parent, const int64_t chip_s[TPU_CLASSES])
{
	struct json_object *object = tpu_json_add_object(parent, "chip_seconds");

	for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
		tpu_json_set_int(object, tpu_class_keys[class], chip_s[class]);
}

/* As text, one at a time: a row for each job of a month would take a gigabyte as objects. */
static void put_rows(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	struct tpu_rows rows = tpu_report_group(report, keys, false);

	for (size_t i = 0; i < rows.count; i++) {
		struct json_object *object = json_object_new_object();

		for (enum tpu_key key = 0; key < TPU_KEYS; key++) {
			const char *text = tpu_word(report, rows.items[i].keys[key]);

			if (keys >> key & 1 && !*text)
				tpu_json_set_null(object, tpu_key_names[key]);
			else if (keys >> key & 1 && key == TPU_BY_JOB)
				tpu_json_set_int(object, tpu_key_names[key],
						 strtoll(text, NULL, 10));
			else if (keys >> key & 1)
				tpu_json_set_string(object, tpu_key_names[key], text);
		}
		add_classes(object, rows.items[i].chip_s);
		tpu_json_set_int(object, "interrupts", rows.items[i].n_interrupts);
		tpu_text_printf(out, "%s%s", i ? "," : "", tpu_json_text(object));
		json_object_put(object);
	}
	tpu_rows_clear(&rows);
}

static void add_offenders(const struct tpu_report *report, struct json_object *array)
{
	struct json_object **causes =
		tpu_alloc(report->words.count + 1, sizeof(struct json_object *));
	size_t count;
	struct tpu_offender *offenders = tpu_report_offenders(report, &count);

	for (size_t i = 0; i < count; i++) {
		const struct tpu_offence *sum = &offenders[i].sum;
		struct json_object *object = tpu_json_push_object(array);

		tpu_json_set_string(object, "host", tpu_word(report, sum->hosts));
		tpu_offence_write(object, sum);
		causes[sum->hosts] = tpu_json_add_object(object, "causes");
		tpu_json_set_string(object, "last_reason", tpu_word(report, sum->detail));
	}
	for (size_t i = 0; i < report->n_offences; i++)
		tpu_json_set_int(causes[report->offences[i].hosts],
				 tpu_word(report, report->offences[i].cause),
				 report->offences[i].n_faults);
	free(offenders);
	free(causes);
}

void tpu_report_json(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	struct json_object *object = json_object_new_object();
	const char *text;

	tpu_json_set_int(object, "since", report->since);
	tpu_json_set_int(object, "until", report->until);
	tpu_json_set_int(object, "total_chip_seconds", report->total_chip_s);
	add_classes(object, report->chip_s);
	tpu_json_set_int(object, "faults", report->n_faults);
	add_offenders(report, tpu_json_add_array(object, "hosts"));
	text = tpu_json_text(object);
	tpu_text_append(out, text, strrchr(text, '}') - text);
	tpu_text_printf(out, ",\"rows\":[");
	put_rows(report, keys, out);
	tpu_text_printf(out, "]}\n");
	json_object_put(object);
}

/* A spreadsheet runs a cell that opens with one of these as a formula, quoted or not. */
static void put_text_cell(struct tpu_text *out, const char *text)
{
	char *escaped = tpu_replace(text, "\"", "\"\"");
	char first = text[strspn(text, " ")];

	tpu_text_printf(out, "\"%s%s\",", first && strchr("=+-@", first) ? "'" : "", escaped);
	free(escaped);
}

void tpu_report_csv(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	struct tpu_rows rows = tpu_report_group(report, keys, false);

	for (enum tpu_key key = 0; key < TPU_KEYS; key++)
		if (keys >> key & 1)
			tpu_text_printf(out, "%s,", tpu_key_names[key]);
	for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
		tpu_text_printf(out, "%s_chip_hours,", tpu_class_keys[class]);
	tpu_text_printf(out, "interrupts\n");
	for (size_t i = 0; i < rows.count; i++) {
		for (enum tpu_key key = 0; key < TPU_KEYS; key++)
			if (keys >> key & 1)
				put_text_cell(out, tpu_word(report, rows.items[i].keys[key]));
		for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
			tpu_text_printf(out, "%.4f,", (double)rows.items[i].chip_s[class] / 3600);
		tpu_text_printf(out, "%u\n", rows.items[i].n_interrupts);
	}
	tpu_rows_clear(&rows);
}
