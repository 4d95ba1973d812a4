#include "lib/policy/taskenv/variables.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEDGER_VERSION "1,"

/* Takes over the value. */
static void put(struct tpu_variables *variables, struct tpu_variable variable)
{
	size_t i = 0;

	while (i < variables->count && strcmp(variables->items[i].name, variable.name) != 0)
		i++;
	if (i == TPU_MAX_VARIABLES)
		tpu_error_set(&variables->err, TPU_NEVER_FITS, "no room for %s", variable.name);
	if (variables->err.code) {
		free(variable.value);
		return;
	}
	free(variables->items[i].value);
	variables->items[i] = variable;
	variables->count += i == variables->count;
}

static void put_value(struct tpu_variables *variables, struct tpu_variable variable)
{
	size_t size = variable.value ? strlen(variable.name) + strlen(variable.value) + 2 : 0;

	if (size >= TPU_VARIABLE_MAX && !variables->err.code)
		tpu_error_set(
			&variables->err, TPU_NEVER_FITS,
			"%s would take %zu bytes, and Linux allows a variable %d; start fewer "
			"tasks on each host, or ask the admin for shorter node names",
			variable.name, size, TPU_VARIABLE_MAX);
	put(variables, variable);
}

void tpu_variables_set(struct tpu_variables *variables, const char *name, const char *format, ...)
{
	va_list args;
	char *value;

	va_start(args, format);
	if (vasprintf(&value, format, args) < 0)
		value = NULL;
	va_end(args);
	put_value(variables, (struct tpu_variable){ name, value, false });
}

void tpu_variables_default(struct tpu_variables *variables, const char *name, const char *value)
{
	put_value(variables, (struct tpu_variable){ name, tpu_strdup(value), true });
}

void tpu_variables_remove(struct tpu_variables *variables, const char *name)
{
	put(variables, (struct tpu_variable){ name, NULL, false });
}

void tpu_variables_take(struct tpu_variables *variables, const char *name, struct tpu_text *value)
{
	put_value(variables, (struct tpu_variable){ name, tpu_text_take(value), false });
}

void tpu_variables_clear(struct tpu_variables *variables)
{
	for (size_t i = 0; i < variables->count; i++)
		free(variables->items[i].value);
	*variables = (struct tpu_variables){ 0 };
}

void tpu_ledger_add(struct tpu_text *ledger, const char *name, const char *value)
{
	tpu_text_printf(ledger, "%s%s:%" PRIx32, ledger->length ? "," : LEDGER_VERSION, name,
			(uint32_t)tpu_hash(value));
}

static void take_back(const char *variable)
{
	const char *ledger = getenv(variable);
	char *entries = NULL;

	if (ledger && tpu_starts_with(ledger, LEDGER_VERSION))
		entries = tpu_strdup(ledger + strlen(LEDGER_VERSION));
	for (char *rest = entries; rest;) {
		char *hash = strsep(&rest, ",");
		const char *name = strsep(&hash, ":");
		const char *value = getenv(name);

		if (hash && value && strtoul(hash, NULL, 16) == (uint32_t)tpu_hash(value))
			unsetenv(name);
	}
	free(entries);
	unsetenv(variable);
}

void tpu_ledger_take_back(void)
{
	take_back(TPU_LEDGER_VARIABLE);
	/* As a task has it that has run since before an upgrade. */
	take_back("SLURM_" TPU_LEDGER_VARIABLE);
}
