/* The report as one web page, with no script and nothing to fetch. */
#include <string.h>
#include <sys/param.h>

#include "tools/tpuslice/report/output.h"

#define MAX_ROWS 25
#define FULL_DATE "%-d %b %Y %H:%M"

/* c0 to c9 are the classes. */
static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" "
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<title>Where the chip time went</title>\n<style>\n"
	":root { color-scheme: light dark; font: 14px/1.4 system-ui, sans-serif }\n"
	"body { margin: 16px auto; padding: 0 16px; max-width: 1100px }\n"
	"h1 { font-size: 22px; margin: 0 } h2 { font-size: 16px; margin: 22px 0 6px }\n"
	"small, th { opacity: .7; font-weight: normal; font-size: 13px } p { margin: 4px 0 }\n"
	".tiles { display: grid; gap: 10px; margin: 14px 0;\n"
	"  grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }\n"
	".tiles div { padding: 8px 12px; background: #8881; border-top: 4px solid var(--c) }\n"
	".tiles b { display: block; font-size: 26px }\n"
	".two { display: grid; gap: 0 32px;\n"
	"  grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr)) }\n"
	"i { display: block; background: var(--c) }\n"
	".chart { display: flex; gap: 1px; height: 180px }\n"
	".chart div { flex: 1; display: flex; flex-direction: column-reverse }\n"
	".axis { display: flex; justify-content: space-between }\n"
	".bar { display: flex; height: 14px } td.wide { width: 30%; min-width: 50px }\n"
	".key i { display: inline-block; width: 11px; height: 11px; margin-right: 6px }\n"
	".scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }\n"
	"td, th { padding: 3px 10px 3px 0; text-align: left; border-bottom: 1px solid #8883 }\n"
	".n { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }\n"
	".t { overflow-wrap: anywhere; min-width: 80px }\n"
	".key { white-space: nowrap } .n + td { padding-left: 6px }\n"
	"@media (max-width: 600px) { .extra, .two .wide { display: none } }\n"
	".c0 { --c: #2f8f5b } .c1 { --c: #7cc3e8 } .c2 { --c: #2f6fc0 } .c3 { --c: #8e4bb5 }\n"
	".c4 { --c: #cfd4d9 } .c5 { --c: #f0a020 } .c6 { --c: #e6d78a } .c7 { --c: #cf3030 }\n"
	".c8 { --c: #8a6a4a } .c9 { --c: #5c6168 }\n"
	"</style>\n<h1>Where the chip time went</h1>\n";

static struct tpu_name date(time_t when, const char *format)
{
	struct tpu_name name = { "" };
	struct tm fields;

	if (localtime_r(&when, &fields))
		strftime(name.text, sizeof(name.text), format, &fields);
	return name;
}

static void put_text_cell(struct tpu_text *out, const char *text)
{
	tpu_text_printf(out, "<td class=\"t\">");
	tpu_text_html(out, text);
}

static void put_hours_cell(struct tpu_text *out, int64_t chip_s)
{
	tpu_text_printf(out, "<td class=\"n\">%s", tpu_chip_hours(chip_s).text);
}

/* side is "width" or "height". */
static void put_segments(struct tpu_text *out, const char *side, const int64_t chip_s[TPU_CLASSES],
			 int64_t whole)
{
	for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
		if (chip_s[class])
			tpu_text_printf(out,
					"<i class=\"c%d\" style=\"%s:%.2f%%\" title=\"%s: %s "
					"chip-hours\"></i>",
					class, side, tpu_percent(chip_s[class], whole),
					tpu_class_words[class], tpu_chip_hours(chip_s[class]).text);
}

static void put_bar_cell(struct tpu_text *out, const int64_t chip_s[TPU_CLASSES], int64_t whole)
{
	tpu_text_printf(out, "<td class=\"wide\"><div class=\"bar\">");
	put_segments(out, "width", chip_s, whole);
	tpu_text_printf(out, "</div>");
}

static void put_tile(const struct tpu_report *report, enum tpu_class class, int64_t chip_s,
		     const char *words, struct tpu_text *out)
{
	tpu_text_printf(out, "<div class=\"c%d\"><b>%.1f%%</b>%s</div>\n", class,
			tpu_percent(chip_s, report->total_chip_s), words);
}

static void put_headline(const struct tpu_report *report, struct tpu_text *out)
{
	const int64_t *chip_s = report->chip_s;

	tpu_text_printf(
		out,
		"<p>%s chip-hours from %s to %s, with %u fault%s.</p>\n<div class=\"tiles\">\n",
		tpu_chip_hours(report->total_chip_s).text, date(report->since, FULL_DATE).text,
		date(report->until, FULL_DATE " %Z").text, report->n_faults,
		tpu_plural(report->n_faults));
	put_tile(report, TPU_CLASS_COMPUTING, chip_s[TPU_CLASS_COMPUTING], "computing", out);
	put_tile(report, TPU_CLASS_WAITED_FOR, chip_s[TPU_CLASS_WAITED_FOR],
		 "idle though jobs waited", out);
	put_tile(report, TPU_CLASS_BROKEN,
		 chip_s[TPU_CLASS_BROKEN] + chip_s[TPU_CLASS_RESTARTING] + chip_s[TPU_CLASS_HUNG],
		 "broken, restarting or hung", out);
	put_tile(report, TPU_CLASS_IDLE, chip_s[TPU_CLASS_IDLE], "idle with no demand", out);
	tpu_text_printf(out, "</div>\n");
}

static void put_chart(const struct tpu_report *report, struct tpu_text *out)
{
	tpu_text_printf(
		out,
		"<h2>Over time <small>as shares of all chips</small></h2>\n<div class=\"chart\" "
		"role=\"img\" aria-label=\"The classes of the table below, over time\">\n");
	for (time_t bin = 0; report->since + bin * report->bin_s < report->until; bin++) {
		tpu_text_printf(out, "<div>");
		put_segments(out, "height", report->bins[bin],
			     tpu_chip_sum(report->bins[bin], TPU_CLASSES));
		tpu_text_printf(out, "</div>\n");
	}
	tpu_text_printf(out, "</div>\n<div class=\"axis\">");
	for (int half = 0; half <= 2; half++)
		tpu_text_printf(out, "<small>%s</small>",
				date(report->since + (report->until - report->since) * half / 2,
				     "%-d %b %H:%M")
					.text);
	tpu_text_printf(out, "</div>\n");
}

static void put_class_cell(struct tpu_text *out, enum tpu_class class)
{
	tpu_text_printf(out, "\n<tr><td class=\"key\"><i class=\"c%d\"></i>%s", class,
			tpu_class_words[class]);
}

static void put_classes(const struct tpu_report *report, struct tpu_text *out)
{
	tpu_text_printf(out, "<div><h2>All chip time</h2>\n<table><tr><th>Class<th "
			     "class=\"n\">Chip-hours<th class=\"n\">Share");
	for (enum tpu_class class = 0; class < TPU_CLASSES; class ++) {
		put_class_cell(out, class);
		put_hours_cell(out, report->chip_s[class]);
		tpu_text_printf(out, "<td class=\"n\">%.1f%%",
				tpu_percent(report->chip_s[class], report->total_chip_s));
	}
	tpu_text_printf(out, "</table></div>\n");
}

static void put_losses(const struct tpu_report *report, struct tpu_text *out)
{
	struct tpu_loss losses[TPU_REPORT_TOP];
	size_t count = tpu_report_losses(report, losses);

	tpu_text_printf(out, "<div><h2>Largest losses</h2>\n<table><tr><th>Class<th>Cause<th "
			     "class=\"n\">Chip-hours<th>");
	for (size_t i = 0; i < count; i++) {
		int64_t chip_s[TPU_CLASSES] = { 0 };

		chip_s[losses[i].class] = losses[i].chip_s;
		put_class_cell(out, losses[i].class);
		put_text_cell(out, losses[i].cause);
		put_hours_cell(out, losses[i].chip_s);
		put_bar_cell(out, chip_s, losses[0].chip_s);
	}
	tpu_text_printf(out, "</table></div>\n");
}

static int64_t lost_chip_s(const struct tpu_row *row)
{
	return tpu_chip_sum(row->chip_s, TPU_CLASSES) - row->chip_s[TPU_CLASS_COMPUTING];
}

static void put_rows(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	struct tpu_rows rows = tpu_report_group(report, keys, true);
	int64_t most_lost = 0;

	for (size_t i = 0; i < MIN(rows.count, MAX_ROWS); i++)
		most_lost = MAX(most_lost, lost_chip_s(&rows.items[i]));

	tpu_text_printf(out,
			"<h2>By %s <small>in chip-hours; the bars show how it was "
			"lost</small></h2>\n<div class=\"scroll\"><table><tr>",
			tpu_key_names[__builtin_ctz(keys)]);
	for (enum tpu_key key = 0; key < TPU_KEYS; key++)
		if (keys >> key & 1)
			tpu_text_printf(out, "<th>%c%s", tpu_key_names[key][0] - 'a' + 'A',
					tpu_key_names[key] + 1);
	tpu_text_printf(
		out, "<th class=\"n\">Computing<th class=\"n\">Lost<th class=\"n\">Interrupts<th>");
	for (size_t i = 0; i < MIN(rows.count, MAX_ROWS); i++) {
		int64_t *chip_s = rows.items[i].chip_s;

		tpu_text_printf(out, "\n<tr>");
		for (enum tpu_key key = 0; key < TPU_KEYS; key++)
			if (keys >> key & 1)
				put_text_cell(out, tpu_row_key(report, &rows.items[i], key));
		put_hours_cell(out, chip_s[TPU_CLASS_COMPUTING]);
		put_hours_cell(out, lost_chip_s(&rows.items[i]));
		tpu_text_printf(out, "<td class=\"n\">%u", rows.items[i].n_interrupts);
		chip_s[TPU_CLASS_COMPUTING] = 0;
		put_bar_cell(out, chip_s, most_lost);
	}
	tpu_text_printf(out, "</table></div>\n");
	if (rows.count > MAX_ROWS)
		tpu_text_printf(out,
				"<p><small>And %zu smaller ones, which --csv lists.</small></p>\n",
				rows.count - MAX_ROWS);
	tpu_rows_clear(&rows);
}

static void put_offenders(const struct tpu_report *report, struct tpu_text *out)
{
	size_t count;
	struct tpu_offender *offenders = tpu_report_offenders(report, &count);

	if (count)
		tpu_text_printf(
			out,
			"<h2>Hosts that fail most <small>with their cost in "
			"chip-hours</small></h2>\n<div class=\"scroll\"><table><tr><th>Host<th "
			"class=\"n\">Faults<th class=\"n extra\">Jobs hit<th class=\"n\">Jobs "
			"lost<th class=\"n\">Broken<th>Causes<th class=\"extra\">Last reason");
	for (size_t i = 0; i < MIN(count, TPU_REPORT_TOP); i++) {
		const struct tpu_offence *sum = &offenders[i].sum;

		tpu_text_printf(out, "\n<tr>");
		put_text_cell(out, tpu_word(report, sum->hosts));
		tpu_text_printf(out, "<td class=\"n\">%u<td class=\"n extra\">%u", sum->n_faults,
				sum->n_jobs);
		put_hours_cell(out, sum->job_chip_s);
		put_hours_cell(out, sum->broken_chip_s);
		put_text_cell(out, offenders[i].causes);
		tpu_text_printf(out, "<td class=\"t extra\">");
		tpu_text_html(out, tpu_word(report, sum->detail));
	}
	if (count)
		tpu_text_printf(out, "</table></div>\n");
	free(offenders);
}

void tpu_report_html(const struct tpu_report *report, unsigned keys, struct tpu_text *out)
{
	tpu_text_printf(out, "%s", head);
	put_headline(report, out);
	put_chart(report, out);
	tpu_text_printf(out, "<div class=\"two\">\n");
	put_classes(report, out);
	put_losses(report, out);
	tpu_text_printf(out, "</div>\n");
	put_rows(report, keys, out);
	put_offenders(report, out);
	tpu_text_printf(out, "</html>\n");
}
