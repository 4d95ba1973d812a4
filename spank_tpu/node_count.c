#include "spank_tpu/node_count.h"

#include <argz.h>
#include <limits.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"

/* Part of --ntasks-per-node, of its alias --tasks-per-node, and of every abbreviation. */
#define TASKS_PER_NODE_STEM "tasks-per-n"
#define COMPONENT_SEPARATOR ":"

/* The command line, as an argz vector. */
struct words {
	char *data;
	size_t length;
};

/* NULL if the component has no word. */
static char *first_word_of(const struct words *words, uint32_t component)
{
	char *word = words->data;

	while (component && (word = argz_next(words->data, words->length, word)))
		component -= strcmp(word, COMPONENT_SEPARATOR) == 0;
	return word ? argz_next(words->data, words->length, word) : NULL;
}

static void start_over(const struct words *words)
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

enum tpu_status tpu_node_count_supply(uint32_t component, const struct tpu_request *request,
				      struct tpu_shape shape, struct tpu_error *err)
{
	uint32_t n_hosts = tpu_shape_hosts(shape, TPU_HOST_CHIPS);
	uint32_t least = n_hosts * (request->min_slices ? request->min_slices : 1);
	uint32_t most = n_hosts * (request->max_slices ? request->max_slices : 1);
	struct words words = { 0 };
	enum tpu_status status;
	char *first;

	char option[sizeof("--nodes=4294967295-4294967295")];
	status = TPU_OK;
	first = NULL;
	snprintf(option, sizeof(option), "--nodes=%u-%u", least, most);
	if (!tpu_file_read("/proc/self/cmdline", SIZE_MAX, &words.data, &words.length, NULL) &&
	    (getenv("SLURM_NTASKS_PER_NODE") ||
	     memmem(words.data, words.length, TASKS_PER_NODE_STEM, strlen(TASKS_PER_NODE_STEM))))
		first = first_word_of(&words, component);
	if (first && most > least && spank_context() == S_CTX_LOCAL)
		status = tpu_fail(
			err, TPU_BAD_INPUT,
			"with --ntasks-per-node, srun counts its tasks before it knows how many "
			"slices it gets; use sbatch or salloc, or --tpu-slices=%u",
			request->max_slices);
	/* In front, so that a count of the user's own wins and slurmctld gets to judge it. */
	if (!status && first && strcmp(first, option) != 0 &&
	    argz_insert(&words.data, &words.length, first, option) == 0)
		start_over(&words);
	free(words.data);
	return status;
}
