/*
 * Host lists through libslurm. Given bad text, libslurm logs, leaks, expands without bound or even
 * calls fatal(), so a list is checked and counted here before it gets there.
 */
#include "lib/model/inventory/hostlist.h"

#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define DIGITS "0123456789"
#define SEPARATORS ", \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."
#define MAX_NAME_LENGTH 63
#define MAX_DIGITS 18           /* libslurm keeps a name's last number in an unsigned long */
#define MAX_BRACKET_NAMES 65536 /* libslurm's own limit */

/* hostlist_t up to 23.02, hostlist_t * since. */
typedef __typeof__(slurm_hostlist_create(NULL)) slurm_hostlist;

/* One comma-separated term of a list, such as "rack[1-2]-tpu[00-15]", as far as it is read. */
struct term {
	const char *next;
	uint64_t n_names;
	size_t length;   /* of its longest name */
	size_t n_digits; /* that its names end in */
};

static bool read_number(struct term *term, uint64_t *number, size_t *width)
{
	size_t n_digits = strspn(term->next, DIGITS);

	if (!n_digits || n_digits > MAX_DIGITS)
		return false;
	*number = strtoull(term->next, NULL, 10);
	*width = n_digits > *width ? n_digits : *width;
	term->next += n_digits;
	return true;
}

/* Each of these returns what is wrong, or NULL. */
static const char *read_brackets(struct term *term)
{
	static const char *const malformed = "brackets hold numbers and ranges, such as [00-07,12]";
	uint64_t n_numbers = 0;
	size_t width = 0;

	do {
		uint64_t low;
		uint64_t high;

		term->next++;
		if (!read_number(term, &low, &width))
			return malformed;
		high = low;
		if (*term->next == '-') {
			term->next++;
			if (!read_number(term, &high, &width))
				return malformed;
		}
		if (high < low)
			return "a range runs backwards";
		n_numbers += high - low + 1;
		if (n_numbers * term->n_names > MAX_BRACKET_NAMES || n_numbers > MAX_BRACKET_NAMES)
			return "its ranges make more than 65536 names";
	} while (*term->next == ',');
	if (*term->next != ']')
		return *term->next ? malformed : "a bracket is not closed";
	term->next++;
	term->n_names *= n_numbers;
	term->length += width;
	term->n_digits += width;
	return NULL;
}

static const char *read_term(struct term *term)
{
	bool has_brackets = false;

	while (*term->next && !strchr(SEPARATORS, *term->next)) {
		if (*term->next == '[') {
			const char *problem = read_brackets(term);

			if (problem)
				return problem;
			has_brackets = true;
		} else if (strchr(NAME_CHARACTERS, *term->next)) {
			term->n_digits = strchr(DIGITS, *term->next) ? term->n_digits + 1 : 0;
			term->length++;
			term->next++;
		} else {
			return "a name has only letters, digits, '-', '_' and '.'";
		}
	}
	if (has_brackets && term->next[-1] != ']')
		return "nothing may follow the last bracket of a name";
	if (term->length > MAX_NAME_LENGTH)
		return "a name is longer than 63 characters";
	return term->n_digits > MAX_DIGITS ? "a name ends in more than 18 digits" : NULL;
}

static enum tpu_status count_names(const char *hostlist, size_t max_names, size_t *count,
				   struct tpu_error *err)
{
	const char *next = hostlist + strspn(hostlist, SEPARATORS);

	for (*count = 0; *next; next += strspn(next, SEPARATORS)) {
		struct term term = { .next = next, .n_names = 1 };
		const char *problem = read_term(&term);

		if (problem)
			return tpu_fail(err, TPU_BAD_INPUT, "'%.80s' is not a host list: %s",
					hostlist, problem);
		*count += term.n_names;
		next = term.next;
	}
	if (*count > max_names)
		return tpu_fail(err, TPU_BAD_INPUT, "'%.80s' has %zu names, over the limit of %zu",
				hostlist, *count, max_names);
	return TPU_OK;
}

enum tpu_status tpu_hostlist_expand(const char *hostlist, size_t max_names, struct tpu_names *names,
				    struct tpu_error *err)
{
	slurm_hostlist list;
	enum tpu_status status;
	size_t count;

	*names = (struct tpu_names){ 0 };
	status = count_names(hostlist, max_names, &count, err);
	if (status != TPU_OK || !count)
		return status;
	list = slurm_hostlist_create(hostlist);
	if (!list)
		return tpu_fail(err, TPU_BAD_INPUT, "Slurm refuses the host list '%.80s'",
				hostlist);
	names->items = tpu_alloc(count, sizeof(*names->items));
	while (names->count < count && (names->items[names->count] = slurm_hostlist_shift(list)))
		names->count++;
	slurm_hostlist_destroy(list);
	return TPU_OK;
}

char *tpu_hostlist_compress(const char *const *names, size_t count)
{
	slurm_hostlist list = slurm_hostlist_create(NULL);
	size_t size = sizeof("[0]"); /* libslurm wants room for this after any name */
	char *text;

	for (size_t i = 0; i < count; i++) {
		slurm_hostlist_push_host(list, names[i]);
		size += strlen(names[i]) + strlen("[],");
	}
	text = tpu_alloc(size, 1);
	slurm_hostlist_ranged_string(list, size, text);
	slurm_hostlist_destroy(list);
	return tpu_resize(text, strlen(text) + 1, 1);
}

void tpu_names_clear(struct tpu_names *names)
{
	for (size_t i = 0; names->items && i < names->count; i++)
		free(names->items[i]);
	free(names->items);
	*names = (struct tpu_names){ 0 };
}
