/* The configuration in force, the tables that go with it, and the lock of the active watcher. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/tpuslice/watch/watcher.h"

#define LOCK_NAME "watch.lock"

static void clear_tables(struct tpu_tables *tables)
{
	free(tables->hosts);
	free(tables->past_faults);
	free(tables->turns);
	free(tables->chosen);
	free(tables->pods);
	tpu_clearing_destroy(tables->clearing);
	tpu_watch_forget_recorder(tables->recorder);
	free(tables->room.hosts);
	for (size_t i = 0; i < TPU_MAX_UNBLAMED; i++)
		free(tables->unblamed[i].hosts);
}

static void make_tables(const struct tpu_config *config, struct tpu_tables *tables)
{
	const struct tpu_inventory *inventory = &config->inventory;
	size_t n_cubes = inventory->n_cubes + 1;

	*tables = (struct tpu_tables){
		.hosts = tpu_alloc(n_cubes * TPU_CUBE_HOSTS, sizeof(*tables->hosts)),
		.past_faults = tpu_alloc(n_cubes * TPU_CUBE_HOSTS, sizeof(*tables->past_faults)),
		.turns = tpu_alloc(n_cubes, sizeof(*tables->turns)),
		.chosen = tpu_alloc(n_cubes, sizeof(*tables->chosen)),
		.pods = tpu_alloc(inventory->n_pods + 1, sizeof(*tables->pods)),
		.clearing = tpu_clearing_create(inventory, config->starvation_after_s),
		.room.hosts = tpu_alloc(n_cubes, sizeof(*tables->room.hosts)),
	};
}

/* Host ids differ between inventories. */
static void carry_past_faults_over(const struct tpu_watcher *watcher,
				   const struct tpu_inventory *inventory,
				   struct tpu_past_faults *past_faults)
{
	for (uint32_t i = 0; watcher->site.config && i < inventory->n_named_hosts; i++) {
		uint32_t id = inventory->hosts_by_name[i];
		uint32_t old_id = tpu_inventory_host(&watcher->site.config->inventory,
						     inventory->hosts[id].name);

		if (old_id != TPU_NO_HOST)
			past_faults[id] = watcher->tables.past_faults[old_id];
	}
}

enum tpu_status tpu_watch_configure(struct tpu_watcher *watcher, struct tpu_error *err)
{
	struct tpu_tables tables = { 0 };
	struct tpu_site site;
	enum tpu_status status = tpu_site_open(&site, "watch", err);
	const struct tpu_config *old = watcher->site.config;

	if (status == TPU_OK)
		make_tables(site.config, &tables);
	if (status != TPU_OK || (old && strcmp(old->flattened, site.config->flattened) == 0)) {
		clear_tables(&tables);
		tpu_site_close(&site);
		return status;
	}
	if (old)
		tpu_watch_log(watcher, "took up the new configuration");
	carry_past_faults_over(watcher, &site.config->inventory, tables.past_faults);
	tpu_watch_clear(watcher);
	watcher->site = site;
	watcher->site.echo = watcher->json ? stdout : stderr;
	watcher->site.echo_json = watcher->json;
	watcher->site.jobs = &watcher->jobs;
	watcher->tables = tables;
	watcher->reads_a_minute = 0;
	return TPU_OK;
}

void tpu_watch_follow_config(struct tpu_watcher *watcher)
{
	const struct stat *known = &watcher->config_stamp;
	char path[PATH_MAX];
	enum tpu_status status;
	struct tpu_error err;
	struct stat stamp;

	snprintf(path, sizeof(path), "%s/" TPU_CONFIG_NAME,
		 watcher->site.controller.state_directory);
	if (stat(path, &stamp) != 0 ||
	    (stamp.st_ino == known->st_ino && stamp.st_mtim.tv_sec == known->st_mtim.tv_sec &&
	     stamp.st_mtim.tv_nsec == known->st_mtim.tv_nsec))
		return;
	status = tpu_watch_configure(watcher, &err);
	tpu_watch_note(watcher, TPU_TROUBLE_CONFIG, status == TPU_OK ? NULL : &err);
	/* slurmctld may just be restarting; a file that is refused stays so. */
	if (status == TPU_OK || status == TPU_BAD_INPUT)
		watcher->config_stamp = stamp;
}

/* A POSIX lock holds across NFS, and is not passed on to the children that remove orphans. */
enum tpu_status tpu_watch_take_lock(const struct tpu_watcher *watcher, struct tpu_error *err)
{
	const char *directory = watcher->site.controller.state_directory;
	struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
	int fd = tpu_site_open_file(&watcher->site, LOCK_NAME, 0);
	enum tpu_status status;

	if (fd >= 0 && fcntl(fd, F_SETLK, &lock) == 0)
		return TPU_OK;
	if (fd >= 0 && (errno == EAGAIN || errno == EACCES))
		status = tpu_fail(err, TPU_CONFLICT, "another watcher is active");
	else
		status = tpu_fail(err, TPU_IO, "cannot lock %s/" LOCK_NAME ": %s", directory,
				  strerror(errno));
	if (fd >= 0)
		close(fd);
	return status;
}

void tpu_watch_clear(struct tpu_watcher *watcher)
{
	tpu_watch_clear_view(watcher);
	clear_tables(&watcher->tables);
	tpu_site_close(&watcher->site);
}
