#include <slurm/slurm_version.h>

#include "tests/unit/suite.h"
#include "tools/tpuslice/check/site.h"

START_TEST(only_the_patch_releases_that_crash_have_a_safer_one)
{
	for (uint32_t patch = 0; patch < 10; patch++) {
		const char *for_25_05 = tpu_site_safer_patch(SLURM_VERSION_NUM(25, 5, patch));
		const char *for_25_11 = tpu_site_safer_patch(SLURM_VERSION_NUM(25, 11, patch));

		ck_assert_pstr_eq(for_25_05, "xxxxxxx.x."[patch] == 'x' ? "25.05.7" : NULL);
		ck_assert_pstr_eq(for_25_11, "xxxx.xx..."[patch] == 'x' ? "25.11.7" : NULL);
		ck_assert_ptr_null(tpu_site_safer_patch(SLURM_VERSION_NUM(24, 11, patch)));
		ck_assert_ptr_null(tpu_site_safer_patch(SLURM_VERSION_NUM(26, 5, patch)));
	}
}
END_TEST

TEST_SUITE("site", only_the_patch_releases_that_crash_have_a_safer_one)
