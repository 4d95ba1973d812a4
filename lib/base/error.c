#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

void tpu_error_set(struct tpu_error *err, enum tpu_status code, const char *format, ...)
{
	char text[TPU_ERROR_MAX];
	va_list args;

	if (!err)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	err->code = code;
	tpu_copy(err->text, sizeof(err->text), text);
	tpu_make_printable(err->text);
}

enum tpu_status tpu_error_prefix(struct tpu_error *err, const char *format, ...)
{
	char context[TPU_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
	return tpu_fail(err, err->code, "%s: %s", context, err->text);
}
