/* For the table in options.c: the options about hangs, crashes and warnings. */
#pragma once

#include "lib/model/request/request.h"

typedef enum tpu_status tpu_option_reader(struct tpu_request *request, char *value,
					  struct tpu_error *err);
typedef void tpu_option_writer(const struct tpu_request *request, struct tpu_text *value);

tpu_option_reader tpu_read_watchdog, tpu_read_max_restarts, tpu_read_restart_on, tpu_read_signal;
tpu_option_writer tpu_write_watchdog, tpu_write_max_restarts, tpu_write_restart_on,
	tpu_write_signal;
