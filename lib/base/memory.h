/*
 * Allocation that cannot fail: like Slurm's xmalloc, it aborts when memory runs out. So a size that
 * comes from outside is checked against a limit first. Everything here is released with free.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define TPU_NOT_NULL __attribute__((returns_nonnull))

_Noreturn void tpu_out_of_memory(void);

/* Passes on what a library has just allocated, and aborts if that is NULL. */
void *tpu_allocated(const void *block) TPU_NOT_NULL;

/* Zeroed. n_items may be 0. */
void *tpu_alloc(size_t n_items, size_t item_size) TPU_NOT_NULL;
/* What is added is not zeroed. */
void *tpu_resize(void *block, size_t n_items, size_t item_size) TPU_NOT_NULL;

/* NULL for NULL. */
char *tpu_strdup(const char *text);
char *tpu_vformat(const char *format, va_list args) TPU_NOT_NULL
	__attribute__((format(printf, 1, 0)));
