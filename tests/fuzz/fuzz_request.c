/* A request that parses comes back the same from its text form, and asks for a legal shape. */
#include "lib/model/request/request.h"
#include "tests/fuzz/fuzz.h"

static void require_round_trip(const struct tpu_request *request)
{
	struct tpu_request again = { 0 };
	struct tpu_text first = { 0 };
	struct tpu_text second = { 0 };
	bool found;

	tpu_request_format(request, &first);
	require(tpu_request_parse(&again, tpu_text_peek(&first), &found, NULL) == TPU_OK);
	tpu_request_format(&again, &second);
	require(strcmp(tpu_text_peek(&first), tpu_text_peek(&second)) == 0);
	tpu_text_clear(&first);
	tpu_text_clear(&second);
}

static void try_request(const char *text)
{
	struct tpu_request request = { 0 };
	struct tpu_shape shape;
	struct tpu_error err;
	bool found;

	if (tpu_request_parse(&request, text, &found, &err) != TPU_OK) {
		require_message(&err);
		return;
	}
	require_round_trip(&request);
	if (tpu_request_shape(&request, &shape, &err) != TPU_OK)
		require_message(&err);
	else if (shape.n_axes)
		require(tpu_shape_check(request.generation, shape, NULL) == TPU_OK);
}

FUZZ_TEXT(try_request)
