/* What the report's forms for people share. */
#include <stdio.h>
#include <string.h>

#include "lib/base/array.h"
#include "tools/tpuslice/report/output.h"

size_t tpu_report_losses(const struct tpu_report *report, struct tpu_loss losses[TPU_REPORT_TOP])
{
	struct tpu_rows causes = tpu_report_group(report, 1 << TPU_BY_CAUSE, false);
	size_t count = 0;

	for (size_t i = 0; i < causes.count; i++) {
		for (enum tpu_class class = TPU_CLASS_COMPUTING + 1; class < TPU_CLASSES;
		     class ++) {
			struct tpu_loss loss = {
				class, tpu_word(report, causes.items[i].keys[TPU_BY_CAUSE]),
				causes.items[i].chip_s[class]
			};
			size_t place = count;

			if (!loss.chip_s ||
			    (count == TPU_REPORT_TOP && loss.chip_s <= losses[--place].chip_s))
				continue;
			for (count = place + 1; place && losses[place - 1].chip_s < loss.chip_s;
			     place--)
				losses[place] = losses[place - 1];
			losses[place] = loss;
		}
	}
	tpu_rows_clear(&causes);
	return count;
}

void tpu_offence_add(struct tpu_offence *sum, const struct tpu_offence *offence)
{
	sum->hosts = offence->hosts;
	sum->n_faults += offence->n_faults;
	sum->n_jobs += offence->n_jobs;
	sum->job_chip_s += offence->job_chip_s;
	sum->broken_chip_s += offence->broken_chip_s;
	if (offence->latest >= sum->latest) {
		sum->latest = offence->latest;
		sum->detail = offence->detail;
	}
}

void tpu_offence_write(struct json_object *object, const struct tpu_offence *sum)
{
	tpu_json_set_int(object, "faults", sum->n_faults);
	tpu_json_set_int(object, "jobs_hit", sum->n_jobs);
	tpu_json_set_int(object, "jobs_lost_chip_seconds", sum->job_chip_s);
	tpu_json_set_int(object, "broken_chip_seconds", sum->broken_chip_s);
}

static void add_offence(const struct tpu_report *report, const struct tpu_offence *offence,
			struct tpu_offender *offender)
{
	size_t length = strlen(offender->causes);

	snprintf(offender->causes + length, sizeof(offender->causes) - length,
		 offence->n_faults > 1 ? "%s%s (%u)" : "%s%s", length ? ", " : "",
		 tpu_word(report, offence->cause), offence->n_faults);
	tpu_offence_add(&offender->sum, offence);
}

static int compare_offenders(const void *left, const void *right)
{
	return tpu_offence_compare(&((const struct tpu_offender *)left)->sum,
				   &((const struct tpu_offender *)right)->sum);
}

struct tpu_offender *tpu_report_offenders(const struct tpu_report *report, size_t *count)
{
	struct tpu_offender *offenders = tpu_alloc(report->n_offences, sizeof(*offenders));
	uint32_t *numbers = tpu_alloc(report->words.count + 1, sizeof(*numbers));

	*count = 0;
	for (size_t i = 0; i < report->n_offences; i++) {
		uint32_t *number = &numbers[report->offences[i].hosts];

		*number = *number ? *number : ++*count;
		add_offence(report, &report->offences[i], &offenders[*number - 1]);
	}
	qsort(offenders, *count, sizeof(*offenders), compare_offenders);
	free(numbers);
	return offenders;
}

struct tpu_name tpu_chip_hours(int64_t chip_s)
{
	struct tpu_name plain, name = { "" };
	double hours = (double)chip_s / 3600;
	size_t length = 0;

	snprintf(plain.text, sizeof(plain.text), "%.*f",
		 !chip_s || hours >= 100 ? 0
		 : hours >= 10           ? 1
					 : 2,
		 hours);
	for (size_t i = 0, n_digits = strlen(plain.text); i < n_digits; i++) {
		if (hours >= 100 && i && (n_digits - i) % 3 == 0)
			name.text[length++] = ',';
		name.text[length++] = plain.text[i];
	}
	return name;
}

double tpu_percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

const char *tpu_row_key(const struct tpu_report *report, const struct tpu_row *row,
			enum tpu_key key)
{
	if (row->keys[key])
		return tpu_word(report, row->keys[key]);
	return key == TPU_BY_NAME ? "" : "(none)";
}
