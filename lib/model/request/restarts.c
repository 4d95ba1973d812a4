#include "lib/model/request/restarts.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

static const char *const signal_names[] = {
	[SIGHUP] = "HUP",   [SIGINT] = "INT",   [SIGQUIT] = "QUIT",
	[SIGUSR1] = "USR1", [SIGUSR2] = "USR2", [SIGALRM] = "ALRM",
	[SIGTERM] = "TERM", [SIGURG] = "URG",   [SIGXCPU] = "XCPU",
};

enum tpu_status tpu_read_watchdog(struct tpu_request *request, char *value, struct tpu_error *err)
{
	uint32_t seconds = 0;

	if (strcasecmp(value, "none") != 0 &&
	    !tpu_parse_seconds(value, TPU_MAX_WATCHDOG_S, &seconds))
		return tpu_fail(err, TPU_BAD_INPUT,
				"\"%.60s\" is not none or a time of up to 7 days, such as 90, 90s, "
				"5m or 2h",
				value);
	request->watchdog_s = seconds ? seconds : TPU_NO_WATCHDOG;
	return TPU_OK;
}

void tpu_write_watchdog(const struct tpu_request *request, struct tpu_text *value)
{
	if (request->watchdog_s)
		tpu_text_printf(value, "%u",
				request->watchdog_s == TPU_NO_WATCHDOG ? 0 : request->watchdog_s);
}

enum tpu_status tpu_read_max_restarts(struct tpu_request *request, char *value,
				      struct tpu_error *err)
{
	uint64_t number;

	if (!tpu_parse_number(value, TPU_MAX_RESTARTS, &number))
		return tpu_fail(err, TPU_BAD_INPUT, "\"%.60s\" is not a count from 0 to %d", value,
				TPU_MAX_RESTARTS);
	request->restarts.max = number;
	return TPU_OK;
}

void tpu_write_max_restarts(const struct tpu_request *request, struct tpu_text *value)
{
	if (request->restarts.max)
		tpu_text_printf(value, "%u", request->restarts.max);
}

enum tpu_status tpu_read_restart_on(struct tpu_request *request, char *value, struct tpu_error *err)
{
	request->restarts =
		(struct tpu_restart_policy){ request->restarts.max, .lists_statuses = true };
	while (value) {
		const char *word = tpu_trim(strsep(&value, ","));
		uint64_t status;

		if (!tpu_parse_number(word, UINT8_MAX, &status) || !status)
			return tpu_fail(err, TPU_BAD_INPUT,
					"\"%.60s\" is not an exit status from 1 to 255", word);
		request->restarts.statuses[status / 8] |= 1U << status % 8;
	}
	return TPU_OK;
}

void tpu_write_restart_on(const struct tpu_request *request, struct tpu_text *value)
{
	for (int status = 1; request->restarts.lists_statuses && status <= UINT8_MAX; status++)
		if (tpu_status_is_crash(&request->restarts, status))
			tpu_text_printf(value, "%s%d", value->length ? "," : "", status);
}

enum tpu_status tpu_read_signal(struct tpu_request *request, char *value, struct tpu_error *err)
{
	const char *name = value;
	uint64_t number = 0;

	request->signals_script = strncasecmp(name, "B:", strlen("B:")) == 0;
	name += request->signals_script ? strlen("B:") : 0;
	name += strncasecmp(name, "SIG", strlen("SIG")) == 0 ? strlen("SIG") : 0;
	if (!tpu_parse_number(name, TPU_COUNT(signal_names), &number))
		number = 0;
	for (size_t i = 0; i < TPU_COUNT(signal_names); i++) {
		if (signal_names[i] && (i == number || strcasecmp(name, signal_names[i]) == 0)) {
			request->signal = i;
			return TPU_OK;
		}
	}
	return tpu_fail(
		err, TPU_BAD_INPUT,
		"\"%.60s\" is not one of HUP, INT, QUIT, USR1, USR2, ALRM, TERM, URG and XCPU, "
		"with B: in front for the script",
		value);
}

void tpu_write_signal(const struct tpu_request *request, struct tpu_text *value)
{
	if (request->signal)
		tpu_text_printf(value, "%s%s", request->signals_script ? "B:" : "",
				signal_names[request->signal]);
}
