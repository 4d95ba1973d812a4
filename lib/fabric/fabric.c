/* Hands each call to the back ends of the pods concerned, and does what all of them share. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/backend.h"
#include "lib/fabric/blame.h"

/* Even a form that ran out of time gets this long to roll back. */
#define GRACE_MS 5000

#define AS_BACKEND(identifier, name) &tpu_##name##_backend,

static const struct tpu_backend *const backends[] = { TPU_FABRIC_TABLE(AS_BACKEND) };

struct tpu_fabric {
	const struct tpu_config *config;
	char *state_directory;
	void *selves[TPU_COUNT(backends)];
};

void tpu_fabric_create(const struct tpu_config *config, const char *state_directory,
		       struct tpu_fabric **fabric)
{
	*fabric = tpu_alloc(1, sizeof(**fabric));
	(*fabric)->state_directory = tpu_strdup(state_directory);
	(*fabric)->config = config;
}

void tpu_fabric_destroy(struct tpu_fabric *fabric)
{
	if (!fabric)
		return;
	for (size_t kind = 0; kind < TPU_COUNT(backends); kind++)
		if (fabric->selves[kind])
			backends[kind]->destroy(fabric->selves[kind]);
	free(fabric->state_directory);
	free(fabric);
}

static enum tpu_status open_backend(struct tpu_fabric *fabric, size_t kind, struct tpu_error *err)
{
	if (fabric->selves[kind])
		return TPU_OK;
	return backends[kind]->create(fabric->config, fabric->state_directory,
				      &fabric->selves[kind], err);
}

/* Owner tags go into URLs, JSON and file names as they are. */
static enum tpu_status check_owners(const struct tpu_slice *slices, size_t n_slices,
				    struct tpu_error *err)
{
	for (size_t i = 0; i < n_slices; i++) {
		const char *owner = slices[i].owner;

		if (*owner < 'a' || owner[strspn(owner, "abcdefghijklmnopqrstuvwxyz0123456789-")])
			return tpu_fail(err, TPU_BAD_INPUT, "\"%s\" is not an owner tag", owner);
	}
	return TPU_OK;
}

static size_t choose_slices(const struct tpu_slice *slices, size_t n_slices, size_t kind,
			    struct tpu_slice *chosen)
{
	size_t n_chosen = 0;

	for (size_t i = 0; i < n_slices; i++)
		if (slices[i].pod->fabric == kind)
			chosen[n_chosen++] = slices[i];
	return n_chosen;
}

static enum tpu_status form_all(struct tpu_fabric *fabric, const struct tpu_slice *slices,
				size_t n_slices, int64_t deadline_ms, uint16_t *suspects,
				struct tpu_error *err)
{
	struct tpu_slice *chosen = tpu_alloc(n_slices + 1, sizeof(*chosen));
	enum tpu_status status = TPU_OK;

	for (size_t kind = 0; kind < TPU_COUNT(backends) && status == TPU_OK; kind++) {
		size_t n_chosen = choose_slices(slices, n_slices, kind, chosen);

		if (n_chosen && (status = open_backend(fabric, kind, err)) == TPU_OK)
			status = backends[kind]->form(fabric->selves[kind], chosen, n_chosen,
						      deadline_ms, suspects, err);
	}
	free(chosen);
	return status;
}

enum tpu_status tpu_fabric_form(struct tpu_fabric *fabric, const struct tpu_slice *slices,
				size_t n_slices, int64_t deadline_ms, uint16_t *blamed,
				struct tpu_error *err)
{
	const struct tpu_config *config = fabric->config;
	enum tpu_status status = check_owners(slices, n_slices, err);
	struct tpu_error undo_error;

	memset(blamed, 0, config->inventory.n_cubes * sizeof(*blamed));
	for (size_t i = 0; i < n_slices && status == TPU_OK; i++)
		status = tpu_inventory_check_slice(&config->inventory, slices[i].shape,
						   slices[i].hosts, slices[i].n_hosts, err);
	if (status != TPU_OK)
		return status;
	status = form_all(fabric, slices, n_slices, deadline_ms, blamed, err);
	if (status == TPU_OK)
		return TPU_OK;
	if (status == TPU_HARDWARE || status == TPU_CONFLICT || status == TPU_NOT_FOUND)
		status = tpu_blame(fabric, &config->inventory, slices, n_slices, blamed, err);
	if (status == TPU_UNAVAILABLE)
		return status;
	deadline_ms = MIN(deadline_ms, tpu_now_ms() + 1000LL * config->deform_timeout_s);
	if (tpu_fabric_deform(fabric, slices, n_slices, MAX(deadline_ms, tpu_now_ms() + GRACE_MS),
			      &undo_error) != TPU_OK)
		return tpu_fail(err, status, "%s (the roll-back is unfinished)", err->text);
	return status;
}

enum tpu_status tpu_fabric_deform(struct tpu_fabric *fabric, const struct tpu_slice *slices,
				  size_t n_slices, int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_error first = { 0 }, next;
	struct tpu_slice *chosen;

	if (check_owners(slices, n_slices, err) != TPU_OK)
		return TPU_BAD_INPUT;
	chosen = tpu_alloc(n_slices + 1, sizeof(*chosen));
	for (size_t kind = 0; kind < TPU_COUNT(backends); kind++) {
		size_t n_chosen = choose_slices(slices, n_slices, kind, chosen);

		if (n_chosen && (open_backend(fabric, kind, &next) != TPU_OK ||
				 backends[kind]->deform(fabric->selves[kind], chosen, n_chosen,
							deadline_ms, &next) != TPU_OK))
			tpu_keep_first_error(&first, &next);
	}
	free(chosen);
	return tpu_pass_error(&first, err);
}

enum tpu_status tpu_fabric_probe(struct tpu_fabric *fabric, const struct tpu_slice *slice,
				 int64_t deadline_ms, enum tpu_slice_state *state,
				 struct tpu_error *err)
{
	size_t kind = slice->pod->fabric;
	enum tpu_status status = check_owners(slice, 1, err);

	*state = TPU_SLICE_UNKNOWN;
	if (status != TPU_OK || (status = open_backend(fabric, kind, err)) != TPU_OK)
		return status;
	return backends[kind]->probe(fabric->selves[kind], slice, deadline_ms, state, err);
}

enum tpu_status tpu_fabric_survey(struct tpu_fabric *fabric, const uint32_t *cubes, size_t n_cubes,
				  int64_t deadline_ms, struct tpu_survey *survey,
				  struct tpu_error *err)
{
	return tpu_fabric_survey_for(fabric, TPU_SURVEY_ALL, cubes, n_cubes, deadline_ms, survey,
				     err);
}

enum tpu_status tpu_fabric_survey_for(struct tpu_fabric *fabric, enum tpu_survey_scope scope,
				      const uint32_t *cubes, size_t n_cubes, int64_t deadline_ms,
				      struct tpu_survey *survey, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &fabric->config->inventory;
	uint32_t *chosen = tpu_alloc(n_cubes + 1, sizeof(*chosen));
	struct tpu_error first = { 0 }, next;

	*survey = (struct tpu_survey){ .scope = scope };
	survey->cubes = tpu_alloc(inventory->n_cubes + 1, sizeof(*survey->cubes));
	for (size_t kind = 0; kind < TPU_COUNT(backends); kind++) {
		size_t n_chosen = 0;

		for (size_t i = 0; i < n_cubes; i++)
			if (inventory->pods[inventory->cubes[cubes[i]].pod].fabric == kind)
				chosen[n_chosen++] = cubes[i];
		if (n_chosen && (open_backend(fabric, kind, &next) != TPU_OK ||
				 backends[kind]->survey(fabric->selves[kind], chosen, n_chosen,
							deadline_ms, survey, &next) != TPU_OK))
			tpu_keep_first_error(&first, &next);
	}
	free(chosen);
	return tpu_pass_error(&first, err);
}

enum tpu_status tpu_fabric_survey_remnants(struct tpu_fabric *fabric, const struct tpu_pod *pod,
					   int64_t deadline_ms, struct tpu_survey *survey,
					   struct tpu_error *err)
{
	size_t kind = pod->fabric;
	enum tpu_status status = open_backend(fabric, kind, err);

	if (status != TPU_OK || !backends[kind]->survey_remnants)
		return status;
	return backends[kind]->survey_remnants(fabric->selves[kind], pod, deadline_ms, survey, err);
}

enum tpu_status tpu_fabric_report_fault(struct tpu_fabric *fabric, struct tpu_fault_report *report,
					int64_t deadline_ms, struct tpu_error *err)
{
	const struct tpu_pod *pod = tpu_inventory_pod_of(&fabric->config->inventory, report->host);
	size_t kind = pod->fabric;
	enum tpu_status status = open_backend(fabric, kind, err);

	if (status != TPU_OK)
		return status;
	if (!backends[kind]->report_fault)
		return tpu_fail(err, TPU_NEVER_FITS, "the fabric of pod %s takes no fault reports",
				pod->name);
	return backends[kind]->report_fault(fabric->selves[kind], report, deadline_ms, err);
}

enum tpu_status tpu_fabric_discover(struct tpu_fabric *fabric, enum tpu_fabric_kind kind,
				    struct tpu_discovery *discovery, int64_t deadline_ms,
				    struct tpu_error *err)
{
	enum tpu_status status = open_backend(fabric, kind, err);

	if (status != TPU_OK)
		return status;
	if (!backends[kind]->discover)
		return tpu_fail(err, TPU_NEVER_FITS,
				"only Fabric=compute and Fabric=gke can list their hosts");
	return backends[kind]->discover(fabric->selves[kind], discovery, deadline_ms, err);
}
