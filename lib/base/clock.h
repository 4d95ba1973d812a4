/* The monotonic clock that every deadline is measured on. */
#pragma once

#include <stdint.h>

int64_t tpu_now_ms(void);

/* Returns early if a signal is caught, so that the caller can look at why. */
void tpu_sleep_ms(int64_t duration_ms);
