#include "lib/fabric/reply.h"

#include <string.h>

#define VALUES_PER_OBJECT 4

struct json_object *tpu_reply_first_error(const struct json_object *holder)
{
	struct json_object *errors = tpu_json_member(
		tpu_json_member(holder, "error", json_type_object), "errors", json_type_array);

	return tpu_json_length(errors) ? json_object_array_get_idx(errors, 0) : NULL;
}

enum tpu_status tpu_reply_check_size(const char *body, size_t length, size_t max_objects,
				     struct tpu_error *err)
{
	size_t n_objects = 0, n_values = 0;

	for (size_t i = 0; i < length; i++) {
		n_objects += body[i] == '{' || body[i] == '[';
		n_values += body[i] == ',';
	}
	if (n_objects <= max_objects && n_values <= VALUES_PER_OBJECT * max_objects)
		return TPU_OK;
	return tpu_fail(err, TPU_IO,
			"the reply of %zu bytes has %zu objects and %zu values, over the limit of "
			"%zu and %zu",
			length, n_objects, n_values, max_objects, VALUES_PER_OBJECT * max_objects);
}

static enum tpu_status classify(long code, const char *reason)
{
	if (code == 429 || (code == 403 && strcasestr(reason, "rateLimitExceeded")) ||
	    (code == 400 && strcmp(reason, "resourceNotReady") == 0))
		return TPU_NOT_NOW;
	if (code == 404)
		return TPU_NOT_FOUND;
	if (code == 409)
		return TPU_CONFLICT;
	if (code / 100 == 4 && code != 401 && code != 403 && code != 408)
		return TPU_BAD_INPUT;
	return TPU_IO;
}

static enum tpu_status describe_refusal(long code, const struct json_object *body,
					const char *secret, struct tpu_error *err)
{
	const char *reason = tpu_json_string(tpu_reply_first_error(body), "reason", "");
	const char *message = tpu_json_string(tpu_json_member(body, "error", json_type_object),
					      "message", tpu_json_string(body, "message", ""));

	if (secret && strstr(message, secret))
		message = "(withheld: it quotes the token)";
	return tpu_fail(err, classify(code, reason), "HTTP %ld%s%s", code, *message ? ": " : "",
			message);
}

enum tpu_status tpu_reply_parse(long code, const char *body, size_t length, const char *secret,
				struct json_object **reply, struct tpu_error *err)
{
	enum tpu_status status = tpu_json_parse(body, length, reply, err);

	if (code / 100 != 2)
		status = describe_refusal(code, *reply, secret, err);
	else if (status != TPU_OK)
		status = tpu_fail(err, TPU_IO, "the reply is garbled: %s", err->text);
	else if (!json_object_is_type(*reply, json_type_object))
		status = tpu_fail(err, TPU_IO, "the reply is not a JSON object");
	if (status != TPU_OK) {
		json_object_put(*reply);
		*reply = NULL;
	}
	return status;
}
