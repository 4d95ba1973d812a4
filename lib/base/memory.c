#include "lib/base/memory.h"

#include <stdio.h>
#include <string.h>

void tpu_out_of_memory(void)
{
	fputs("tpuslice: out of memory\n", stderr);
	abort();
}

void *tpu_allocated(const void *block)
{
	if (!block)
		tpu_out_of_memory();
	return (void *)block;
}

void *tpu_alloc(size_t n_items, size_t item_size)
{
	return tpu_allocated(calloc(n_items ? n_items : 1, item_size));
}

void *tpu_resize(void *block, size_t n_items, size_t item_size)
{
	return tpu_allocated(reallocarray(block, n_items ? n_items : 1, item_size));
}

char *tpu_strdup(const char *text)
{
	return text ? tpu_allocated(strdup(text)) : NULL;
}

char *tpu_vformat(const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		tpu_out_of_memory();
	return text;
}
