#include "lib/fabric/blame.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/fabric/backend.h"

#define PATIENCE_MS (TPU_DOUBT_MS + 5000)
#define SURVEY_MS 30000
#define PAUSE_MS 1000

struct inquiry {
	const struct tpu_inventory *inventory;
	const struct tpu_slice *slices;
	size_t n_slices;
	uint16_t *wanted; /* the hosts of the slices */
	uint16_t *found;
	struct tpu_evidence *evidence; /* by host id */
	bool is_sure;                  /* of every wanted host */
	struct tpu_survey survey;
};

static const char *describe_fault(enum tpu_host_state state)
{
	switch (state) {
	case TPU_HOST_CHIP_ERROR:
		return "has a faulty chip";
	case TPU_HOST_HBM_ERROR:
		return "has an HBM error";
	case TPU_HOST_LINK_ERROR:
		return "has an ICI link down";
	case TPU_HOST_REPLACED:
		return "has another VM now; run \"tpuslice discover\"";
	case TPU_HOST_MISSING:
	case TPU_HOST_NOT_FOUND:
		return "is stopped or gone";
	case TPU_HOST_PREEMPTING:
		return "is being preempted";
	default:
		return "is unhealthy";
	}
}

static bool blame_host(struct inquiry *inquiry, uint32_t host)
{
	uint16_t bit = inquiry->wanted[host / TPU_CUBE_HOSTS] & 1U << host % TPU_CUBE_HOSTS;

	inquiry->found[host / TPU_CUBE_HOSTS] |= bit;
	return bit;
}

static bool find_broken_hosts(struct inquiry *inquiry, struct tpu_error *err)
{
	bool any = false;

	inquiry->is_sure = true;
	for (size_t i = 0; i < inquiry->n_slices; i++) {
		for (size_t k = 0; k < inquiry->slices[i].n_hosts; k++) {
			uint32_t host = inquiry->slices[i].hosts[k];
			const struct tpu_cube_survey *cube =
				&inquiry->survey.cubes[host / TPU_CUBE_HOSTS];
			enum tpu_host_state state = cube->hosts[host % TPU_CUBE_HOSTS];

			if (tpu_judge(&inquiry->evidence[host], tpu_word_of_host(state), false,
				      tpu_now_ms()) != TPU_JUDGED_BROKEN) {
				inquiry->is_sure &=
					cube->answered && !inquiry->evidence[host].n_doubts;
			} else if (blame_host(inquiry, host) && !any) {
				any = true;
				tpu_error_set(err, TPU_HARDWARE, "host %s %s: %s",
					      inquiry->inventory->hosts[host].name,
					      describe_fault(state), err->text);
			}
		}
	}
	return any;
}

static bool find_unfit_partitions(struct inquiry *inquiry, struct tpu_error *err)
{
	bool any = false;

	for (size_t i = 0; i < inquiry->n_slices; i++) {
		for (size_t k = 0; k < inquiry->slices[i].n_hosts; k++) {
			uint32_t host = inquiry->slices[i].hosts[k], cube = host / TPU_CUBE_HOSTS;
			uint8_t from =
				inquiry->survey.cubes[cube].unfit_from[host % TPU_CUBE_HOSTS];

			if (!from || from > inquiry->slices[i].n_hosts ||
			    !blame_host(inquiry, host) || any)
				continue;
			any = true;
			tpu_error_set(err, TPU_NEVER_FITS,
				      "cube %s has a fault between its hosts: %s",
				      inquiry->inventory->cubes[cube].name, err->text);
		}
	}
	return any;
}

static bool is_wanted(const struct inquiry *inquiry, const char *owner)
{
	for (size_t i = 0; i < inquiry->n_slices; i++)
		if (strcmp(inquiry->slices[i].owner, owner) == 0)
			return true;
	return false;
}

static bool find_other_slices(struct inquiry *inquiry, struct tpu_error *err)
{
	bool any = false;

	for (size_t i = 0; i < inquiry->survey.n_slices; i++) {
		const struct tpu_slice *other = &inquiry->survey.slices[i].slice;

		if (is_wanted(inquiry, other->owner))
			continue;
		for (size_t k = 0; k < other->n_hosts; k++) {
			if (!blame_host(inquiry, other->hosts[k]) || any)
				continue;
			any = true;
			tpu_error_set(err, TPU_CONFLICT, "host %s is held by the slice \"%s\"",
				      inquiry->inventory->hosts[other->hosts[k]].name,
				      other->owner);
		}
	}
	return any;
}

static bool inquire(struct tpu_fabric *fabric, struct inquiry *inquiry, struct tpu_error *err)
{
	uint32_t *cubes = tpu_alloc(inquiry->inventory->n_cubes, sizeof(*cubes));
	int64_t give_up_ms = tpu_now_ms() + PATIENCE_MS;
	struct tpu_error ignored; /* the cubes that did answer may be enough */
	size_t n_cubes = 0;
	bool found;

	for (size_t i = 0; i < inquiry->n_slices; i++)
		tpu_slice_mark_hosts(&inquiry->slices[i], inquiry->wanted);
	for (uint32_t cube = 0; cube < inquiry->inventory->n_cubes; cube++)
		if (inquiry->wanted[cube])
			cubes[n_cubes++] = cube;
	for (;; tpu_sleep_ms(PAUSE_MS)) {
		tpu_fabric_survey_for(fabric, TPU_SURVEY_SLICES, cubes, n_cubes,
				      tpu_now_ms() + SURVEY_MS, &inquiry->survey, &ignored);
		found = find_broken_hosts(inquiry, err) || find_unfit_partitions(inquiry, err) ||
			find_other_slices(inquiry, err);
		tpu_survey_clear(&inquiry->survey);
		if (found || inquiry->is_sure || tpu_now_ms() >= give_up_ms)
			break;
	}
	free(cubes);
	return found;
}

enum tpu_status tpu_blame(struct tpu_fabric *fabric, const struct tpu_inventory *inventory,
			  const struct tpu_slice *slices, size_t n_slices, uint16_t *blamed,
			  struct tpu_error *err)
{
	struct inquiry inquiry = {
		.inventory = inventory,
		.slices = slices,
		.n_slices = n_slices,
		.wanted = tpu_alloc(inventory->n_cubes, sizeof(uint16_t)),
		.found = tpu_alloc(inventory->n_cubes, sizeof(uint16_t)),
		.evidence = tpu_alloc((size_t)inventory->n_cubes * TPU_CUBE_HOSTS,
				      sizeof(struct tpu_evidence)),
	};
	bool found = inquire(fabric, &inquiry, err);
	bool any = false;

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		if (found || !inquiry.is_sure)
			blamed[cube] = inquiry.found[cube];
		blamed[cube] &= inquiry.wanted[cube];
		any |= blamed[cube] != 0;
	}
	free(inquiry.wanted);
	free(inquiry.found);
	free(inquiry.evidence);
	if (!any)
		err->code =
			err->code == TPU_NOT_FOUND || !inquiry.is_sure ? TPU_UNAVAILABLE : TPU_IO;
	return err->code;
}
