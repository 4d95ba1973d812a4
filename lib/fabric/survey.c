/* What the back ends share: the states of slices, and the building of surveys. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/fabric/backend.h"

enum tpu_slice_state tpu_slice_state_parse(const char *name)
{
	static const char *const names[TPU_SLICE_UNKNOWN] = {
		[TPU_SLICE_ABSENT] = "INACTIVE", [TPU_SLICE_FORMING] = "ACTIVATING",
		[TPU_SLICE_ACTIVE] = "ACTIVE",   [TPU_SLICE_ACTIVE_DEGRADED] = "ACTIVE_DEGRADED",
		[TPU_SLICE_FAILED] = "FAILED",   [TPU_SLICE_DEFORMING] = "DEACTIVATING",
	};
	size_t state = 0;

	while (state < TPU_COUNT(names) && strcmp(name, names[state]) != 0)
		state++;
	return state;
}

enum tpu_word tpu_word_of_host(enum tpu_host_state state)
{
	if (state == TPU_HOST_UNKNOWN)
		return TPU_SAYS_NOTHING;
	if (state == TPU_HOST_HEALTHY || state == TPU_HOST_MAINTENANCE)
		return TPU_SAYS_SOUND;
	return state >= TPU_HOST_NOT_FOUND ? TPU_SAYS_DOUBT : TPU_SAYS_BROKEN;
}

enum tpu_word tpu_word_of_slice(enum tpu_slice_state state)
{
	static const enum tpu_word words[] = {
		[TPU_SLICE_ABSENT] = TPU_SAYS_DOUBT,
		[TPU_SLICE_FORMING] = TPU_SAYS_DOUBT,
		[TPU_SLICE_ACTIVE] = TPU_SAYS_SOUND,
		[TPU_SLICE_ACTIVE_DEGRADED] = TPU_SAYS_SOUND,
		[TPU_SLICE_FAILED] = TPU_SAYS_BROKEN,
		[TPU_SLICE_DEFORMING] = TPU_SAYS_BROKEN,
		[TPU_SLICE_UNKNOWN] = TPU_SAYS_NOTHING,
	};

	return words[state];
}

void tpu_survey_mark_unfit(struct tpu_cube_survey *cube, unsigned place, unsigned n_hosts)
{
	unsigned first = place - place % n_hosts;

	for (unsigned other = first; other < first + n_hosts; other++)
		if (tpu_word_of_host(cube->hosts[other]) != TPU_SAYS_SOUND)
			return;
	if (!cube->unfit_from[place] || n_hosts < cube->unfit_from[place])
		cube->unfit_from[place] = n_hosts;
}

enum tpu_status tpu_check_formed(const struct tpu_slice *slice, enum tpu_slice_state state,
				 const char *message, struct tpu_error *err)
{
	if (state == TPU_SLICE_ACTIVE || state == TPU_SLICE_ACTIVE_DEGRADED)
		return TPU_OK;
	if (state == TPU_SLICE_FAILED)
		return tpu_fail(err, TPU_HARDWARE, "%s failed to form: %s", slice->owner,
				*message ? message : "the fabric gives no cause");
	if (state == TPU_SLICE_DEFORMING)
		return tpu_fail(err, TPU_NOT_NOW, "%s is being deformed", slice->owner);
	return tpu_fail(err, TPU_TIMEOUT, "%s did not become active in time", slice->owner);
}

struct tpu_seen_slice *tpu_survey_find(const struct tpu_survey *survey, const char *owner)
{
	for (size_t i = 0; *owner && i < survey->n_slices; i++)
		if (strcmp(survey->slices[i].slice.owner, owner) == 0)
			return &survey->slices[i];
	return NULL;
}

struct tpu_seen_slice *tpu_survey_add(struct tpu_survey *survey, const char *owner,
				      const struct tpu_pod *pod, struct tpu_shape shape,
				      enum tpu_slice_state state, const char *message)
{
	struct tpu_seen_slice *seen =
		tpu_resize(survey->slices, survey->n_slices + 1, sizeof(*seen));

	survey->slices = seen;
	seen += survey->n_slices++;
	*seen = (struct tpu_seen_slice){ .slice = { .pod = pod, .shape = shape }, .state = state };
	tpu_copy(seen->slice.owner, sizeof(seen->slice.owner), owner);
	tpu_make_printable(seen->slice.owner);
	tpu_copy(seen->message, sizeof(seen->message), message);
	tpu_make_printable(seen->message);
	return seen;
}

void tpu_survey_clear(struct tpu_survey *survey)
{
	for (size_t i = 0; i < survey->n_slices; i++)
		free(survey->slices[i].slice.hosts);
	free(survey->slices);
	free(survey->cubes);
	*survey = (struct tpu_survey){ 0 };
}

void tpu_slice_add_hosts(struct tpu_slice *slice, uint32_t cube, uint16_t places)
{
	uint32_t *hosts;

	if (!places)
		return;
	hosts = tpu_resize(slice->hosts, slice->n_hosts + __builtin_popcount(places),
			   sizeof(*hosts));
	slice->hosts = hosts;
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++)
		if (places >> place & 1)
			hosts[slice->n_hosts++] = cube * TPU_CUBE_HOSTS + place;
}

void tpu_slice_mark_hosts(const struct tpu_slice *slice, uint16_t *masks)
{
	for (size_t i = 0; i < slice->n_hosts; i++)
		masks[slice->hosts[i] / TPU_CUBE_HOSTS] |= 1U << slice->hosts[i] % TPU_CUBE_HOSTS;
}

void tpu_keep_first_error(struct tpu_error *first, const struct tpu_error *next)
{
	if (first->code == TPU_OK)
		*first = *next;
}

enum tpu_status tpu_pass_error(const struct tpu_error *first, struct tpu_error *err)
{
	if (first->code != TPU_OK)
		*err = *first;
	return first->code;
}
