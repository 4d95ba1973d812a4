#include "lib/base/file.h"
#include "lib/node/cache.h"
#include "lib/node/chips.h"
#include "tests/unit/suite.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char top[] = "/tmp/tpuslice-host-XXXXXX";
static struct tpu_error err;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static void remove_top(void)
{
	nftw(top, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void enter_top(void)
{
	ck_assert(mkdtemp(top) && chdir(top) == 0 && atexit(remove_top) == 0);
}

/* Makes the directories above it. Contents that start with "../" make a link. */
static void put(const char *directory, const char *name, const char *contents)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		ck_assert(!tpu_directory_make(path, S_IRWXU, NULL));
	}
	ck_assert(strncmp(contents, "../", 3) ? !tpu_file_replace(path, contents, S_IRWXU, NULL)
					      : !symlink(contents, path));
}

static void put_function(const char *address, const char *group)
{
	char directory[64];

	snprintf(directory, sizeof(directory), "sys/bus/pci/devices/0000:00:%s", address);
	put(directory, "vendor", "0x1ae0\n");
	put(directory, "device", "0x0076\n");
	put(directory, "class", "0xff0000\n");
	put(directory, "local_cpus", "1\n");
	put(directory, "driver", "../other");
	put(directory, "iommu_group", group);
}

/* Two tpu7x chips beside CPU 0. Their groups sort neither as their slots do nor as text. */
static struct tpu_chips two_chips(void)
{
	struct tpu_chips chips;

	enter_top();
	put("sys/devices/system/cpu", "online", "0\n");
	put("sys/devices/system/cpu/cpu0/topology", "core_cpus", "1\n");
	put_function("05.0", "../10");
	put_function("05.1", "../11");
	put_function("06.0", "../12");
	put_function("06.1", "../9");
	ck_assert(!tpu_chips_find(top, tpu_generation_find("tpu7x"), &chips, NULL));
	return chips;
}

START_TEST(chips_are_ordered_by_their_lowest_group)
{
	static const char *const files[] = { "vfio/12", "vfio/9", "vfio/10", "vfio/11" };
	struct tpu_chips chips = two_chips();

	ck_assert_uint_eq(chips.n_functions, TPU_COUNT(files));
	for (size_t i = 0; i < TPU_COUNT(files); i++)
		ck_assert_str_eq(chips.functions[i].file, files[i]);
	ck_assert_int_eq(tpu_chips_check(&chips, 2, top, &err), TPU_HARDWARE);
	assert_contains(err.text, "0000:00:06.0 is bound to other, not vfio-pci");
	tpu_chips_clear(&chips);
}
END_TEST

START_TEST(binding_never_gains_a_cpu)
{
	struct tpu_chips chips = two_chips();
	cpu_set_t before;
	cpu_set_t after;

	ck_assert(!sched_getaffinity(0, sizeof(before), &before));
	if (CPU_COUNT(&before) > 1)
		CPU_CLR(0, &before);
	ck_assert(!sched_setaffinity(0, sizeof(before), &before));
	ck_assert(!tpu_chips_bind(&chips, 0, 2, true, NULL));
	ck_assert(!sched_getaffinity(0, sizeof(after), &after) && CPU_EQUAL(&before, &after));
	ck_assert_int_eq(tpu_chips_bind(&chips, 2, 1, true, NULL), TPU_HARDWARE);
	tpu_chips_clear(&chips);
}
END_TEST

static bool has_cache(const char *setting_below_top)
{
	char setting[PATH_MAX];
	char *directory = NULL;
	enum tpu_status status;

	snprintf(setting, sizeof(setting), "%s/%s", top, setting_below_top);
	status = tpu_cache_directory(setting, "ann", &directory, &err);
	free(directory);
	return status == TPU_OK;
}

START_TEST(only_the_users_part_of_a_cache_path_is_made)
{
	struct stat closed;

	enter_top();
	ck_assert(has_cache("home-%u/.cache/jax") && access("home-ann/.cache/jax", W_OK) == 0);
	ck_assert(has_cache("") && has_cache("") && access("ann", W_OK) == 0);
	ck_assert(!has_cache("shared/%u") && access("shared", F_OK) != 0);
	ck_assert(chmod("ann", 0755) == 0 && has_cache("") && stat("ann", &closed) == 0);
	ck_assert_uint_eq(closed.st_mode & 0777, 0700);
	ck_assert(chmod("ann", 0777) == 0 && !has_cache(""));
	assert_contains(err.text, "only you can write");
	ck_assert(symlink("home-ann", "link-ann") == 0 && !has_cache("link-%u/"));
}
END_TEST

TEST_SUITE("host", chips_are_ordered_by_their_lowest_group, binding_never_gains_a_cpu,
	   only_the_users_part_of_a_cache_path_is_made)
