#include "lib/fabric/blame.h"

#include <stdlib.h>
#include <string.h>

#include "lib/fabric/backend.h"

struct inquiry {
	const struct tpu_inventory *inventory;
	const struct tpu_slice *slices;
	size_t n_slices;
	uint16_t *wanted; /* the hosts of the slices */
	uint16_t *found;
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
	case TPU_HOST_UNHEALTHY:
		return "is unhealthy";
	case TPU_HOST_MISSING:
		return "is stopped or gone";
	case TPU_HOST_PREEMPTING:
		return "is being preempted";
	default:
		return NULL;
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

	for (uint32_t host = 0; host < inquiry->inventory->n_cubes * TPU_CUBE_HOSTS; host++) {
		const char *fault = describe_fault(
			inquiry->survey.cubes[host / TPU_CUBE_HOSTS].hosts[host % TPU_CUBE_HOSTS]);

		if (fault && blame_host(inquiry, host) && !any) {
			any = true;
			tpu_error_set(err, TPU_HARDWARE, "host %s %s: %s",
				      inquiry->inventory->hosts[host].name, fault, err->text);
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

static bool inquire(struct tpu_fabric *fabric, struct inquiry *inquiry, int64_t deadline_ms,
		    struct tpu_error *err)
{
	uint32_t *cubes = tpu_alloc(inquiry->inventory->n_cubes, sizeof(*cubes));
	struct tpu_error ignored; /* the cubes that did answer may be enough */
	size_t n_cubes = 0;

	for (size_t i = 0; i < inquiry->n_slices; i++)
		tpu_slice_mark_hosts(&inquiry->slices[i], inquiry->wanted);
	for (uint32_t cube = 0; cube < inquiry->inventory->n_cubes; cube++)
		if (inquiry->wanted[cube])
			cubes[n_cubes++] = cube;
	tpu_fabric_survey(fabric, cubes, n_cubes, deadline_ms, &inquiry->survey, &ignored);
	free(cubes);
	return inquiry->survey.cubes &&
	       (find_broken_hosts(inquiry, err) || find_other_slices(inquiry, err));
}

enum tpu_status tpu_blame(struct tpu_fabric *fabric, const struct tpu_inventory *inventory,
			  const struct tpu_slice *slices, size_t n_slices, int64_t deadline_ms,
			  uint16_t *blamed, struct tpu_error *err)
{
	struct inquiry inquiry = {
		.inventory = inventory,
		.slices = slices,
		.n_slices = n_slices,
		.wanted = tpu_alloc(inventory->n_cubes, sizeof(uint16_t)),
		.found = tpu_alloc(inventory->n_cubes, sizeof(uint16_t)),
	};

	if (inquire(fabric, &inquiry, deadline_ms, err))
		memcpy(blamed, inquiry.found, inventory->n_cubes * sizeof(*blamed));
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		blamed[cube] &= inquiry.wanted[cube];
	tpu_survey_clear(&inquiry.survey);
	free(inquiry.wanted);
	free(inquiry.found);
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		if (blamed[cube])
			return err->code;
	return err->code = TPU_IO;
}
