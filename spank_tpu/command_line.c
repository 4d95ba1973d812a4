#include "spank_tpu/command_line.h"

#include <argz.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

struct tpu_words tpu_words_read(void)
{
	struct tpu_words words = { 0 };

	tpu_file_read("/proc/self/cmdline", SIZE_MAX, &words.data, &words.length, NULL);
	return words;
}

bool tpu_words_any(int n_words, bool (*is_it)(const char *word, const void *context),
		   const void *context)
{
	struct tpu_words words = tpu_words_read();
	const char *word = words.data;
	bool found = false;

	while (word && !found && n_words-- > 0 &&
	       (word = argz_next(words.data, words.length, word)))
		found = is_it(word, context);
	free(words.data);
	return found;
}

bool tpu_word_is_option(const char *word, const char *name, size_t n_letters)
{
	size_t length = strcspn(word, "=");

	return tpu_starts_with(word, "--") && length >= 2 + n_letters &&
	       strncmp(word + 2, name, length - 2) == 0;
}
