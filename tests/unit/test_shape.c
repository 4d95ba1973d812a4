#include "lib/model/shape/shape.h"
#include "tests/unit/suite.h"

static struct tpu_shape parsed(const char *text)
{
	struct tpu_shape shape;
	struct tpu_error err;

	ck_assert_msg(!tpu_shape_parse(text, &shape, &err), "%s", err.text);
	return shape;
}

START_TEST(spelling_is_forgiven)
{
	const char *spellings[] = { "4x8x8", "4X8X8", "4×8×8", " 4 x 8\tx8 ", "04x8x8" };

	for (size_t i = 0; i < TPU_COUNT(spellings); i++)
		ck_assert(tpu_shape_equal(parsed(spellings[i]),
					  (struct tpu_shape){ 3, { 4, 8, 8 } }));
}
END_TEST

START_TEST(malformed_text_is_refused)
{
	const char *texts[] = {
		"",       "8",     "8x",   "x8x8",    "8x8x",   "8x8x8x8", "8x8x8x",
		"-4x4x4", "4,4,4", "4xx4", "4 4x4x4", "4x4x4;", "4.0x4x4", "4\xc3"
	};
	struct tpu_shape shape;
	struct tpu_error err;

	for (size_t i = 0; i < TPU_COUNT(texts); i++) {
		ck_assert_msg(tpu_shape_parse(texts[i], &shape, &err), "%s", texts[i]);
		assert_contains(err.text, "is not a shape");
	}
}
END_TEST

START_TEST(a_refusal_gives_the_cause_and_the_nearest_shape)
{
	static const struct {
		const char *generation, *text, *cause, *mend;
	} cases[] = {
		{ "tpu7x", "8x8", "three axes", "did you mean 4x4x4?" },
		{ "tpu7x", "8x4x4", "out of order", "did you mean 4x4x8?" },
		{ "tpu7x", "1x2x2", "out of order", "did you mean 2x2x1?" },
		{ "tpu7x", "3x3x3", "multiple of 4", "did you mean 4x4x4?" },
		{ "tpu7x", "2x2x8", "multiple of 4", "did you mean 2x2x4?" },
		{ "tpu7x", "0x4x4", "1 to 256", "did you mean 2x4x4?" },
		{ "tpu7x", "4x4x99999999999", "1 to 256", "did you mean 4x4x256?" },
		{ "v5p", "16x16x28", "at most 6144", "did you mean 16x16x24?" },
		{ "v6e", "4x4x4", "two axes", "did you mean 8x8?" },
		{ "v6e", "2x8", "1x1, 2x2, 2x4, 4x4, 4x8, 8x8, 8x16, 16x16", "did you mean 2x4?" },
		{ "v2", "2x4", "2x2, 4x4, 4x8, 8x8, 8x16, 16x16;", "did you mean 2x2?" },
		{ "any", "8x4", "not a legal shape", "did you mean 4x8?" },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_shape shape;
		struct tpu_error err;

		ck_assert(tpu_shape_parse(cases[i].text, &shape, &err) ||
			  tpu_shape_check(tpu_generation_find(cases[i].generation), shape, &err));
		assert_contains(err.text, cases[i].cause);
		assert_contains(err.text, cases[i].mend);
	}
}
END_TEST

START_TEST(types_name_their_most_cube_like_shape)
{
	static const struct {
		const char *generation, *shape, *type;
		uint32_t n_hosts;
	} cases[] = {
		{ "tpu7x", "2x2x1", "tpu7x-8", 1 },  { "tpu7x", "16x24x24", "tpu7x-18432", 2304 },
		{ "v5p", "8x8x8", "v5p-1024", 128 }, { "v5p", "16x16x24", "v5p-12288", 1536 },
		{ "v4", "4x4x12", "v4-384", 48 },    { "V5litepod", "4x8", "v5litepod-32", 8 },
		{ "v6e", "1x1", "v6e-1", 1 },        { "v3", "32x32", "v3-2048", 256 },
		{ "v2", "8x16", "v2-256", 32 },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		const struct tpu_generation *generation = tpu_generation_find(cases[i].generation);
		struct tpu_shape shape = parsed(cases[i].shape);
		struct tpu_name type = tpu_accelerator_type(generation, shape);
		struct tpu_shape found;

		ck_assert_str_eq(type.text, cases[i].type);
		ck_assert_uint_eq(tpu_shape_hosts(shape, TPU_HOST_CHIPS), cases[i].n_hosts);
		ck_assert(tpu_shape_of_chips(generation, tpu_shape_chips(shape), &found));
		ck_assert_msg(tpu_shape_equal(found, shape), "%s", cases[i].shape);
	}
}
END_TEST

START_TEST(at_most_rounds_down_to_a_legal_size)
{
	const struct tpu_generation *v5p = tpu_generation_find("v5p");
	struct tpu_shape shape;

	ck_assert(tpu_shape_at_most(v5p, 96, &shape) && tpu_shape_equal(shape, parsed("4x4x4")));
	ck_assert(tpu_shape_at_most(v5p, 256, &shape) && tpu_shape_equal(shape, parsed("4x8x8")));
	ck_assert(!tpu_shape_at_most(v5p, 3, &shape));
	ck_assert(!tpu_shape_of_chips(v5p, 96, &shape));
	/* 67 cubes would have to lie in one row, which is too long. */
	ck_assert(!tpu_shape_of_chips(v5p, 67 * 64, &shape));
}
END_TEST

START_TEST(the_catalog_is_exactly_the_published_rule)
{
	const struct tpu_generation *v4 = tpu_generation_find("v4");
	size_t n_by_rule = 4; /* those smaller than a cube */
	size_t n_listed = 0;

	for (uint32_t x = 4; x <= 256; x += 4) {
		for (uint32_t y = x; y <= 256; y += 4) {
			for (uint32_t z = y; z <= 256 && x * y * z <= 4096; z += 4, n_by_rule++)
				ck_assert(!tpu_shape_check(v4, (struct tpu_shape){ 3, { x, y, z } },
							   NULL));
		}
	}
	for (struct tpu_shape each = { 0 }; tpu_shape_next(v4, &each);)
		n_listed++;
	ck_assert_uint_eq(n_listed, n_by_rule);
}
END_TEST

TEST_SUITE("shape", spelling_is_forgiven, malformed_text_is_refused,
	   a_refusal_gives_the_cause_and_the_nearest_shape, types_name_their_most_cube_like_shape,
	   at_most_rounds_down_to_a_legal_size, the_catalog_is_exactly_the_published_rule)
