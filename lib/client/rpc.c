#include "lib/client/rpc.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MAX_READ_TRIES 3

static enum tpu_status classify(int code)
{
	switch (code) {
	case ESLURM_INVALID_JOB_ID:
	case ESLURM_INVALID_NODE_NAME:
	case ESLURM_JOB_FINISHED:
	case ESLURM_ALREADY_DONE:
		return TPU_NOT_FOUND;
	case ESLURM_CANNOT_MODIFY_CRON_JOB:
		return TPU_CONFLICT;
	case EAGAIN:
	case ESLURM_TRANSITION_STATE_NO_UPDATE:
		return TPU_NOT_NOW;
	default:
		return TPU_IO;
	}
}

enum tpu_status tpu_rpc_status(int result, struct tpu_error *err, const char *what, ...)
{
	/* Some calls return the code, others -1 with the code in errno. */
	int code = result == SLURM_ERROR ? errno : result;
	char action[TPU_ERROR_MAX / 2];
	va_list arguments;

	if (result == SLURM_SUCCESS)
		return TPU_OK;
	va_start(arguments, what);
	vsnprintf(action, sizeof(action), what, arguments);
	va_end(arguments);
	return tpu_fail(err, classify(code), "cannot %s: %s", action, slurm_strerror(code));
}

bool tpu_rpc_was_cut_off(int result, int *n_tries)
{
	int code = result == SLURM_ERROR ? errno : result;

	return ++*n_tries < MAX_READ_TRIES &&
	       (code == ECONNRESET || code == EPIPE || code == ENOTCONN ||
		code == SLURM_PROTOCOL_SOCKET_ZERO_BYTES_SENT ||
		code == SLURMCTLD_COMMUNICATIONS_SEND_ERROR ||
		code == SLURMCTLD_COMMUNICATIONS_RECEIVE_ERROR);
}

int tpu_rpc_unless_unchanged(int result)
{
	int code = result == SLURM_ERROR ? errno : result;

	return code == SLURM_NO_CHANGE_IN_DATA ? SLURM_SUCCESS : result;
}

char *tpu_rpc_copy(const char *text)
{
	return tpu_strdup(text ? text : "");
}
