/*
 * Preloaded into the slurmd of a repaired host, which then has an uptime of its own. With
 * `slurmd -b` it would start at 0, and Slurm can take the rounding of that for a second boot.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

int sysinfo(struct sysinfo *info)
{
	const char *booted = getenv("TPUSLICE_SANDBOX_BOOT");
	long status = syscall(SYS_sysinfo, info);

	if (status == 0 && booted)
		info->uptime = time(NULL) - strtol(booted, NULL, 10);
	return (int)status;
}
