#include "lib/fabric/token.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/fabric/program.h"
#include "lib/fabric/transfer.h"
#include "lib/model/config/trust.h"

#define MAX_TOKEN_BYTES 16384
#define SOURCE_TIMEOUT_MS 30000
#define ASSUMED_LIFE_S 120 /* of a token that does not say */
#define LONGEST_LIFE_S 86400
#define REFRESH_MARGIN_MS 240000
/* Five tries, as Google's own library makes. */
#define FIRST_PAUSE_MS 100
#define LAST_PAUSE_MS 800
#define FAILED_REFRESH_PAUSE_MS 5000

static enum tpu_status ask_server(const char *url, int64_t deadline_ms, char **text,
				  struct tpu_error *err)
{
	struct tpu_transfer transfer = {
		.method = "GET",
		.url = url,
		.header = "Metadata-Flavor: Google",
		.proxy = "",
		.max_bytes = MAX_TOKEN_BYTES,
	};
	enum tpu_status status = tpu_transfer_open(&transfer, deadline_ms - tpu_now_ms(), err);

	if (status == TPU_OK)
		status = tpu_transfer_finish(&transfer, curl_easy_perform(transfer.curl), err);
	if (status == TPU_OK && transfer.code != 200)
		status = tpu_fail(err, TPU_IO, "HTTP %ld", transfer.code);
	if (status == TPU_OK)
		*text = tpu_text_take(&transfer.received);
	tpu_transfer_close(&transfer);
	return status == TPU_OK ? status : tpu_error_prefix(err, "%s", url);
}

static enum tpu_status ask_server_patiently(const char *url, int64_t deadline_ms, char **text,
					    struct tpu_error *err)
{
	for (int64_t pause_ms = FIRST_PAUSE_MS; ask_server(url, deadline_ms, text, err) != TPU_OK;
	     pause_ms *= 2) {
		if (pause_ms > LAST_PAUSE_MS || tpu_now_ms() + pause_ms >= deadline_ms)
			return err->code;
		tpu_sleep_ms(pause_ms);
	}
	return TPU_OK;
}

/* Slurm gives a prolog no environment, and the command may have to reach Google. */
static enum tpu_status ask_command(const struct tpu_token *token, int64_t deadline_ms, char **text,
				   struct tpu_error *err)
{
	char *proxy = tpu_format("https_proxy=%s", token->proxy ? token->proxy : "");
	const char *argv[] = { "/usr/bin/env", proxy, "/bin/sh", "-c", token->command, NULL };
	const struct tpu_program_call call = {
		.name = "TokenCommand",
		.argv = token->proxy ? argv : argv + 2,
		.max_output_bytes = MAX_TOKEN_BYTES,
	};
	enum tpu_status status = tpu_program_call(&call, deadline_ms, text, err);

	free(proxy);
	return status;
}

static enum tpu_status ask_source(const struct tpu_token *token, int64_t deadline_ms, char **text,
				  struct tpu_error *err)
{
	deadline_ms = MIN(deadline_ms, tpu_now_ms() + SOURCE_TIMEOUT_MS);
	if (token->file && tpu_trust_secret(token->file, err) != TPU_OK)
		return err->code;
	if (token->file)
		return tpu_file_read(token->file, MAX_TOKEN_BYTES, text, NULL, err);
	if (token->url)
		return ask_server_patiently(token->url, deadline_ms, text, err);
	if (token->command)
		return ask_command(token, deadline_ms, text, err);
	return tpu_fail(err, TPU_BAD_INPUT, "set TokenFile, TokenCommand or TokenUrl");
}

/* Anything else could smuggle a header into the request. */
static bool is_one_word(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isascii(*at) || !isgraph(*at))
			return false;
	return *text;
}

static enum tpu_status adopt(struct tpu_token *token, const char *text, struct tpu_error *err)
{
	struct json_object *reply = NULL;
	int64_t life_ms;
	char *value;

	if (*text == '{') {
		tpu_json_parse(text, strlen(text), &reply, NULL);
		text = tpu_json_string(reply, "access_token", "");
	}
	life_ms = 1000 *
		  MAX(0, MIN(tpu_json_int(reply, "expires_in", ASSUMED_LIFE_S), LONGEST_LIFE_S));
	value = is_one_word(text) ? tpu_strdup(text) : NULL;
	json_object_put(reply);
	if (!value)
		return tpu_fail(err, TPU_IO,
				"its source gave neither one word nor JSON with an access_token");
	tpu_token_forget(token);
	token->value = value;
	token->expiry_ms = tpu_now_ms() + life_ms;
	token->refresh_ms = token->expiry_ms - MIN(life_ms / 2, REFRESH_MARGIN_MS);
	return TPU_OK;
}

static void wipe(char *secret)
{
	if (secret)
		explicit_bzero(secret, strlen(secret));
	free(secret);
}

enum tpu_status tpu_token_refresh(struct tpu_token *token, int64_t deadline_ms,
				  struct tpu_error *err)
{
	enum tpu_status status;
	char *text = NULL;

	if (token->value && tpu_now_ms() < token->refresh_ms)
		return TPU_OK;
	status = ask_source(token, deadline_ms, &text, err);
	if (status == TPU_OK)
		status = adopt(token, tpu_trim(text), err);
	wipe(text);
	if (status == TPU_OK)
		return TPU_OK;
	if (!token->value || tpu_now_ms() >= token->expiry_ms)
		return tpu_fail(err, TPU_IO, "cannot get a token: %s", err->text);
	token->refresh_ms = MIN(tpu_now_ms() + FAILED_REFRESH_PAUSE_MS, token->expiry_ms);
	return TPU_OK;
}

void tpu_token_forget(struct tpu_token *token)
{
	wipe(token->value);
	token->value = NULL;
}
