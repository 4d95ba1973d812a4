#include "select_tpuslice/state/cluster.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "lib/model/config/digest.h"
#include "select_tpuslice/slurm/configless.h"

#define READER "tpuslice-config"

static struct tpu_cluster *current;
static struct tpu_error problem = { .text = "slurm.conf lacks SelectType=select/tpuslice" };

struct tpu_cluster *tpu_cluster(void)
{
	return current;
}

const char *tpu_cluster_problem(void)
{
	return problem.text;
}

static void destroy(struct tpu_cluster *cluster)
{
	if (!cluster)
		return;
	free(cluster->allowed);
	free(cluster->required);
	free(cluster->masks);
	tpu_board_destroy(cluster->board);
	tpu_node_map_destroy(cluster->nodes);
	tpu_inventory_clear(&cluster->config->inventory);
	free(cluster->config);
	free(cluster);
}

static void replace_from(const struct json_object *digest)
{
	struct tpu_cluster *cluster = tpu_alloc(1, sizeof(*cluster));

	cluster->config = tpu_alloc(1, sizeof(*cluster->config));
	if (tpu_digest_read(digest, cluster->config, &problem) != TPU_OK) {
		tpu_error_prefix(&problem, READER " is of another release; restart slurmctld");
		destroy(cluster);
		return;
	}
	cluster->inventory = &cluster->config->inventory;
	cluster->nodes = tpu_node_map_create(cluster->inventory);
	cluster->board = tpu_board_create(cluster->inventory);
	cluster->allowed = tpu_alloc(cluster->inventory->n_cubes, sizeof(uint16_t));
	cluster->required = tpu_alloc(cluster->inventory->n_cubes, sizeof(uint16_t));
	cluster->masks = tpu_alloc(cluster->inventory->n_cubes, sizeof(uint16_t));
	destroy(current);
	current = cluster;
}

/* NULL if it did not answer. It lies beside this library. */
static struct json_object *run_reader(void)
{
	char *argv[] = { NULL, slurm_conf.slurm_conf, slurm_conf.state_save_location, NULL };
	struct json_object *answer = NULL;
	posix_spawn_file_actions_t output;
	Dl_info library;
	int ends[2], failure;
	pid_t pid;

	if (!dladdr(&problem, &library) || pipe2(ends, O_CLOEXEC) != 0)
		return NULL;
	argv[0] = xdirname(library.dli_fname);
	xstrcat(argv[0], "/" READER);
	posix_spawn_file_actions_init(&output);
	posix_spawn_file_actions_adddup2(&output, ends[1], STDOUT_FILENO);
	failure = posix_spawn(&pid, argv[0], &output, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&output);
	close(ends[1]);
	if (failure)
		error("tpuslice: cannot run %s: %s", argv[0], strerror(failure));
	else
		answer = json_object_from_fd(ends[0]);
	close(ends[0]);
	if (!failure)
		waitpid(pid, NULL, 0);
	xfree(argv[0]);
	return answer;
}

void tpu_cluster_load(void)
{
	struct json_object *answer = run_reader();
	const struct json_object *digest = tpu_json_member(answer, "config", json_type_object);
	const char *unsaved = tpu_json_string(answer, "unsaved", NULL);
	const struct json_object *files = tpu_json_member(answer, "files", json_type_array);

	tpu_copy(problem.text, sizeof(problem.text),
		 tpu_json_string(answer, "problem", digest ? "" : READER " gave no answer"));
	if (digest && (!*problem.text || !current))
		replace_from(digest);
	if (*problem.text)
		error("tpuslice: %s; %s", problem.text,
		      current ? "the last good configuration stays in force"
			      : "TPU jobs are refused until it is mended");
	if (unsaved)
		error("tpuslice: %s; the prolog, epilog and watcher will not see this "
		      "configuration",
		      unsaved);
	for (size_t i = 0; i < tpu_json_length(files); i++)
		tpu_slurm_send_with_conf(
			json_object_get_string(json_object_array_get_idx(files, i)));
	json_object_put(answer);
	if (current) {
		tpu_node_map_update(current->nodes);
		info("tpuslice: %u TPU hosts in %u pod%s", current->inventory->n_named_hosts,
		     current->inventory->n_pods, tpu_plural(current->inventory->n_pods));
		if (current->nodes->first_missing)
			error("tpuslice: %s is in tpuslice.conf but is no Slurm node; %u such "
			      "host%s",
			      current->nodes->first_missing, current->nodes->n_missing,
			      tpu_plural(current->nodes->n_missing));
	}
}

void tpu_cluster_unload(void)
{
	destroy(current);
	current = NULL;
}
