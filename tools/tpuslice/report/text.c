/* The report for a terminal. */
#include <ctype.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "tools/tpuslice/report/output.h"
#include "tools/tpuslice/table.h"

static const char *const headings[TPU_CLASSES] = {
	"COMPUTING", "FORMING", "RESTARTING", "HUNG",        "NO DEMAND",
	"JOBS WAIT", "KEPT",    "BROKEN",     "MAINTENANCE", "UNKNOWN",
};

static void put_classes(const struct tpu_report *report, struct tpu_text *out)
{
	struct tpu_table table = { .alignment = "lrr" };

	tpu_table_header(&table, "CLASS|CHIP-HOURS|SHARE");
	for (enum tpu_class class = 0; class < TPU_CLASSES; class ++) {
		tpu_table_cell(&table, "%s", tpu_class_words[class]);
		tpu_table_cell(&table, "%s", tpu_chip_hours(report->chip_s[class]).text);
		tpu_table_cell(&table, "%.1f%%",
			       tpu_percent(report->chip_s[class], report->total_chip_s));
	}
	tpu_table_flush(&table, out);
}

static void put_key_heading(struct tpu_table *table, enum tpu_key key)
{
	struct tpu_name heading = { "" };

	for (size_t i = 0; tpu_key_names[key][i]; i++)
		heading.text[i] = (char)toupper(tpu_key_names[key][i]);
	tpu_table_cell(table, "%s", heading.text);
}

static void put_rows(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	struct tpu_rows rows = tpu_report_group(report, keys, true);
	char alignment[TPU_KEYS + TPU_CLASSES + 2] = "";
	struct tpu_table table = { .alignment = alignment };
	size_t n_keys = __builtin_popcount(keys);
	unsigned classes = 1 << TPU_CLASS_COMPUTING;

	if (!rows.count)
		return;
	for (size_t i = 0; i < rows.count; i++)
		for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
			classes |= (rows.items[i].chip_s[class] != 0) << class;
	memset(alignment, 'l', n_keys);
	memset(alignment + n_keys, 'r', __builtin_popcount(classes) + 1);
	for (enum tpu_key key = 0; key < TPU_KEYS; key++)
		if (keys >> key & 1)
			put_key_heading(&table, key);
	for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
		if (classes >> class & 1)
			tpu_table_cell(&table, "%s", headings[class]);
	tpu_table_cell(&table, "INTERRUPTS");
	for (size_t i = 0; i < rows.count; i++) {
		const struct tpu_row *row = &rows.items[i];

		for (enum tpu_key key = 0; key < TPU_KEYS; key++)
			if (keys >> key & 1)
				tpu_table_cell(&table, "%s", tpu_row_key(report, row, key));
		for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
			if (classes >> class & 1)
				tpu_table_cell(&table, "%s",
					       tpu_chip_hours(row->chip_s[class]).text);
		tpu_table_cell(&table, "%u", row->n_interrupts);
	}
	tpu_text_printf(out, "\n");
	tpu_table_flush(&table, out);
	tpu_rows_clear(&rows);
}

static void put_losses(const struct tpu_report *report, struct tpu_text *out)
{
	struct tpu_table table = { .alignment = "llr" };
	struct tpu_loss losses[TPU_REPORT_TOP];
	size_t count = tpu_report_losses(report, losses);

	if (!count)
		return;
	tpu_table_header(&table, "LARGEST LOSSES|CAUSE|CHIP-HOURS");
	for (size_t i = 0; i < count; i++) {
		tpu_table_cell(&table, "%s", tpu_class_words[losses[i].class]);
		tpu_table_cell(&table, "%s", losses[i].cause);
		tpu_table_cell(&table, "%s", tpu_chip_hours(losses[i].chip_s).text);
	}
	tpu_text_printf(out, "\n");
	tpu_table_flush(&table, out);
}

static void put_offenders(const struct tpu_report *report, struct tpu_text *out)
{
	struct tpu_table table = { .alignment = "lrrrrl" };
	size_t count;
	struct tpu_offender *offenders = tpu_report_offenders(report, &count);

	tpu_text_printf(out, "\n%u fault%s%s\n", report->n_faults, tpu_plural(report->n_faults),
			count ? ". The worst hosts, with their cost in chip-hours:" : ".");
	if (count)
		tpu_table_header(&table, "HOST|FAULTS|JOBS HIT|JOBS LOST|BROKEN|CAUSES");
	for (size_t i = 0; i < count && i < TPU_REPORT_TOP; i++) {
		const struct tpu_offence *sum = &offenders[i].sum;

		tpu_table_cell(&table, "%s", tpu_word(report, sum->hosts));
		tpu_table_cell(&table, "%u", sum->n_faults);
		tpu_table_cell(&table, "%u", sum->n_jobs);
		tpu_table_cell(&table, "%s", tpu_chip_hours(sum->job_chip_s).text);
		tpu_table_cell(&table, "%s", tpu_chip_hours(sum->broken_chip_s).text);
		tpu_table_cell(&table, "%s", offenders[i].causes);
	}
	tpu_table_flush(&table, out);
	free(offenders);
}

void tpu_report_text(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	tpu_text_printf(
		out, "%s chip-hours from %s to %s\n\n", tpu_chip_hours(report->total_chip_s).text,
		tpu_timestamp_local(report->since).text, tpu_timestamp_local(report->until).text);
	put_classes(report, out);
	put_rows(report, keys, out);
	put_losses(report, out);
	put_offenders(report, out);
}
