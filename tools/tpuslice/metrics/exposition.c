#include "tools/tpuslice/metrics/exposition.h"

#include <stdio.h>

#define PREFIX "tpuslice_"

void tpu_expose_family(struct tpu_exposition *out, const char *name, const char *type,
		       const char *help)
{
	out->family = name;
	if (!out->samples)
		tpu_text_printf(&out->text, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n",
				name, help, name, type);
}

static void add_json(struct json_object *samples, const char *name, const char *const *labels,
		     double value)
{
	struct json_object *sample = tpu_json_push_object(samples);
	struct json_object *object;

	tpu_json_set_string(sample, "name", name);
	object = tpu_json_add_object(sample, "labels");
	for (; labels && *labels; labels += 2)
		tpu_json_set_string(object, labels[0], labels[1]);
	tpu_json_set(sample, "value", json_object_new_double(value));
}

/* Label values are fixed words, shapes and the names that tpuslice.conf allows: none needs
 * escaping. */
void tpu_expose(struct tpu_exposition *out, const char *suffix, const char *const *labels,
		double value)
{
	char name[128];

	snprintf(name, sizeof(name), PREFIX "%s%s", out->family, suffix);
	if (out->samples) {
		add_json(out->samples, name, labels, value);
		return;
	}
	tpu_text_printf(&out->text, "%s", name);
	for (size_t i = 0; labels && labels[i]; i += 2)
		tpu_text_printf(&out->text, "%c%s=\"%s\"", i ? ',' : '{', labels[i], labels[i + 1]);
	tpu_text_printf(&out->text, "%s %.15g\n", labels ? "}" : "", value);
}

void tpu_expose_single(struct tpu_exposition *out, const char *name, const char *type,
		       const char *help, double value)
{
	tpu_expose_family(out, name, type, help);
	tpu_expose(out, "", NULL, value);
}
