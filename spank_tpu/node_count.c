#include "spank_tpu/node_count.h"

#include <argz.h>
#include <limits.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/controller.h"
#include "spank_tpu/command_line.h"

/* Part of --ntasks-per-node, of its alias --tasks-per-node, and of every abbreviation. */
#define TASKS_PER_NODE_STEM "tasks-per-n"
#define COMPONENT_SEPARATOR ":"

/* NULL if the component has no word. */
static char *first_word_of(const struct tpu_words *words, uint32_t component)
{
	char *word = words->data;

	while (component && (word = argz_next(words->data, words->length, word)))
		component -= strcmp(word, COMPONENT_SEPARATOR) == 0;
	return word ? argz_next(words->data, words->length, word) : NULL;
}

static void start_over(const struct tpu_words *words)
{
	char **argv = tpu_alloc(argz_count(words->data, words->length) + 1, sizeof(*argv));
	char program[PATH_MAX];

	/* By its real name, or ps would call it "exe". */
	if (realpath("/proc/self/exe", program)) {
		argz_extract(words->data, words->length, argv);
		execv(program, argv);
	}
	free(argv);
}

/* Slurm has just parsed this component with getopt, which stopped at the user's program. */
static bool gives_tasks_per_node(const struct tpu_words *words, char *word)
{
	for (int n = 1; word && n < optind; n++, word = argz_next(words->data, words->length, word))
		if (tpu_starts_with(word, "--") &&
		    memmem(word, strcspn(word, "="), TASKS_PER_NODE_STEM,
			   strlen(TASKS_PER_NODE_STEM)))
			return true;
	return getenv("SLURM_NTASKS_PER_NODE");
}

/* Only a fixed slice of one host has other than four chips on each. */
static uint32_t hosts_of(const struct tpu_request *request, struct tpu_shape shape)
{
	uint32_t n_hosts = tpu_shape_hosts(shape, TPU_HOST_CHIPS);
	struct tpu_controller controller = { 0 };
	struct tpu_config *config = NULL;

	tpu_slurm_adopt();
	if (n_hosts == 2 && tpu_controller_load(&controller, NULL) == TPU_OK)
		tpu_controller_config(&controller, &config, &(struct tpu_error){ 0 });
	for (uint32_t i = 0; config && i < config->inventory.n_fixed; i++) {
		const struct tpu_fixed_slice *fixed = &config->inventory.fixed[i];
		const struct tpu_pod *pod =
			tpu_inventory_pod_of(&config->inventory, fixed->first_host);

		if (tpu_shape_equal(fixed->shape, shape) && fixed->n_hosts < n_hosts &&
		    (!request->generation || request->generation == pod->generation))
			n_hosts = fixed->n_hosts;
	}
	tpu_config_destroy(config);
	tpu_controller_clear(&controller);
	return n_hosts;
}

static enum tpu_status supply(struct tpu_words *words, char *first,
			      const struct tpu_request *request, struct tpu_shape shape,
			      struct tpu_error *err)
{
	uint32_t n_hosts = hosts_of(request, shape);
	uint32_t least =
		(request->smaller.count ? hosts_of(request, tpu_request_least(request)) : n_hosts) *
		(request->min_slices ? request->min_slices : 1);
	uint32_t most = n_hosts * (request->max_slices ? request->max_slices : 1);
	char option[sizeof("--nodes=4294967295-4294967295")];

	if (request->smaller.count && spank_context() == S_CTX_LOCAL)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"with --ntasks-per-node, srun counts its tasks before it knows which shape "
			"it gets; use sbatch or salloc, or one shape");
	if (most > least && spank_context() == S_CTX_LOCAL)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"with --ntasks-per-node, srun counts its tasks before it knows how many "
			"slices it gets; use sbatch or salloc, or --tpu-slices=%u",
			request->max_slices);
	snprintf(option, sizeof(option), "--nodes=%u-%u", least, most);
	/* In front, so that a count of the user's own wins and slurmctld gets to judge it. */
	if (strcmp(first, option) != 0 &&
	    argz_insert(&words->data, &words->length, first, option) == 0)
		start_over(words);
	return TPU_OK;
}

enum tpu_status tpu_node_count_supply(uint32_t component, const struct tpu_request *request,
				      struct tpu_shape shape, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	struct tpu_words words = tpu_words_read();
	char *first = NULL;

	if (words.data)
		first = first_word_of(&words, component);
	if (first && gives_tasks_per_node(&words, first))
		status = supply(&words, first, request, shape, err);
	free(words.data);
	return status;
}
