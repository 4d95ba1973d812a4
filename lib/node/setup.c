#include "lib/node/setup.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage/enabled"
#define MAX_SYSFS_BYTES 65536

/* Root can open anything, so it goes by whether the mode lets others in. */
static bool users_can_open(const char *path, mode_t mode)
{
	if (geteuid())
		return faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0;
	return mode & (S_IWGRP | S_IWOTH);
}

/* Returns whether there is real VFIO, unlike on a synthetic host. */
static bool review_devices(const char *device_root, struct tpu_error *finding)
{
	char *pattern = tpu_format("%s/{vfio/vfio,vfio/[0-9]*,accel[0-9]*}", device_root);
	bool has_vfio = false;
	glob_t found = { 0 };

	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		struct stat file;

		if (stat(path, &file))
			continue;
		has_vfio |= S_ISCHR(file.st_mode) && !tpu_starts_with(basename(path), "accel");
		if (!finding->code && !users_can_open(path, file.st_mode))
			tpu_error_set(finding, TPU_CONFLICT,
				      "%s cannot open %s; the host needs a udev rule that gives "
				      "its chips MODE=\"0666\", or a group of their users",
				      geteuid() ? "you" : "users", path);
	}
	globfree(&found);
	free(pattern);
	return has_vfio;
}

static void review_locked_memory(struct tpu_error *finding)
{
	rlim_t memory_bytes = (rlim_t)sysconf(_SC_PHYS_PAGES) * (rlim_t)sysconf(_SC_PAGESIZE);
	struct rlimit limit;

	if (!getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_max < memory_bytes)
		tpu_error_set(finding, TPU_CONFLICT,
			      "a task may lock only %llu KiB, and the chips pin memory against "
			      "that limit; slurmd's service needs LimitMEMLOCK=infinity",
			      (unsigned long long)limit.rlim_max / 1024);
}

static void review_huge_pages(const char *sysfs_root, struct tpu_error *finding)
{
	char *path = tpu_format("%s" HUGE_PAGES, sysfs_root);
	char *choices = NULL;

	if (!tpu_file_read(path, MAX_SYSFS_BYTES, &choices, NULL, NULL) &&
	    !strstr(choices, "[always]"))
		tpu_error_set(finding, TPU_CONFLICT,
			      "without transparent huge pages the runtime starts and ends slowly; "
			      "write always to " HUGE_PAGES " at boot");
	free(choices);
	free(path);
}

struct tpu_setup tpu_setup_review(const struct tpu_config *config, const char *host)
{
	char *device_root = tpu_replace(config->device_root, "%n", host);
	char *sysfs_root = tpu_replace(config->sysfs_root, "%n", host);
	struct tpu_setup setup = { 0 };

	if (review_devices(device_root, &setup.findings[TPU_SETUP_DEVICES])) {
		review_locked_memory(&setup.findings[TPU_SETUP_LOCKED_MEMORY]);
		review_huge_pages(sysfs_root, &setup.findings[TPU_SETUP_HUGE_PAGES]);
	}
	free(sysfs_root);
	free(device_root);
	return setup;
}
