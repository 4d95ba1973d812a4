/* The words of sbatch, srun or salloc. SPANK tells a plugin nothing of Slurm's own options. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* An argz vector. */
struct tpu_words {
	char *data;
	size_t length;
};

/* The caller frees its data, which is NULL if /proc cannot be read. */
struct tpu_words tpu_words_read(void);

/* Whether is_it holds for one of the first n_words after the program's name. */
bool tpu_words_any(int n_words, bool (*is_it)(const char *word, const void *context),
		   const void *context);

/* Whether the word is that long option, or an abbreviation of at least n_letters, with any value.
 */
bool tpu_word_is_option(const char *word, const char *name, size_t n_letters);
