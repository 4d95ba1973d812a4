/* The report's four forms. keys has a bit for each key by which the main table is split. */
#pragma once

#include "lib/base/json.h"
#include "tools/tpuslice/report/report.h"

void tpu_report_text(const struct tpu_report *report, unsigned keys, struct tpu_text *out);
void tpu_report_json(const struct tpu_report *report, unsigned keys, struct tpu_text *out);
void tpu_report_csv(const struct tpu_report *report, unsigned keys, struct tpu_text *out);
void tpu_report_html(const struct tpu_report *report, unsigned keys, struct tpu_text *out);

/* What the forms for people share. */

#define TPU_REPORT_TOP 10

struct tpu_loss {
	enum tpu_class class;
	const char *cause;
	int64_t chip_s;
};

/* The largest, by class and cause, of all that is not computing. Returns how many there are. */
size_t tpu_report_losses(const struct tpu_report *report, struct tpu_loss losses[TPU_REPORT_TOP]);

void tpu_offence_add(struct tpu_offence *sum, const struct tpu_offence *offence);
/* Its figures, as members of the object. */
void tpu_offence_write(struct json_object *object, const struct tpu_offence *sum);

/* One host's offences together. */
struct tpu_offender {
	struct tpu_offence sum; /* with the latest's detail */
	char causes[128];       /* "chip error (3), host check" */
};

/* The worst first. The caller frees the array. */
struct tpu_offender *tpu_report_offenders(const struct tpu_report *report, size_t *count);

/* "12,345" or "0.25". */
struct tpu_name tpu_chip_hours(int64_t chip_s);

double tpu_percent(int64_t part, int64_t whole);

/* The row's key, or what stands for it where a row has none. */
const char *tpu_row_key(const struct tpu_report *report, const struct tpu_row *row,
			enum tpu_key key);
