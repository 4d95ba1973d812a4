#include "lib/fabric/gke/gke.h"

#include <stdlib.h>

#include "lib/fabric/gke/slice.h"

static void destroy(void *self)
{
	struct tpu_gke *gke = self;

	tpu_gke_mirror_close(&gke->mirror);
	tpu_gke_api_close(&gke->api);
	free(gke);
}

/* Kubernetes holds every operation in flight, so nothing is kept in state_directory. */
static enum tpu_status create(const struct tpu_config *config, const char *state_directory,
			      void **self, struct tpu_error *err)
{
	struct tpu_gke *gke = tpu_alloc(1, sizeof(*gke));
	enum tpu_status status;

	(void)state_directory;
	status = tpu_gke_api_open(&gke->api, config, err);
	if (status != TPU_OK) {
		destroy(gke);
		return status;
	}
	tpu_gke_mirror_open(&gke->mirror, &config->inventory);
	*self = gke;
	return TPU_OK;
}

static bool note_state(struct json_object *object, bool deleted, void *state)
{
	(void)deleted;
	*(enum tpu_slice_state *)state = tpu_gke_slice_state(object);
	return false;
}

/* By a list, since the 404 of a plain GET could as well come from a wrong endpoint. */
static enum tpu_status probe(void *self, const struct tpu_slice *slice, int64_t deadline_ms,
			     enum tpu_slice_state *state, struct tpu_error *err)
{
	const struct tpu_gke *gke = self;
	enum tpu_slice_state seen = TPU_SLICE_ABSENT;
	struct tpu_gke_selector by_name = tpu_gke_select_name(slice->owner);
	struct tpu_gke_query query = { .collection = TPU_GKE_SLICES,
				       .field_selector = by_name.text,
				       .visit = note_state,
				       .context = &seen };
	enum tpu_status status = tpu_gke_list(&gke->api, &query, deadline_ms, err);

	if (status == TPU_OK)
		*state = seen;
	return status;
}

struct search {
	struct tpu_discovery *discovery;
};

static bool note_host(struct json_object *object, bool deleted, void *context)
{
	struct search *search = context;
	struct tpu_found_host host;

	(void)deleted;
	if (tpu_gke_node_describe(object, &host))
		tpu_discovery_add(search->discovery, &host);
	return true;
}

static enum tpu_status discover(void *self, struct tpu_discovery *discovery, int64_t deadline_ms,
				struct tpu_error *err)
{
	const struct tpu_gke *gke = self;
	struct search search = { .discovery = discovery };
	struct tpu_gke_query query = { .collection = TPU_GKE_NODES,
				       .label_selector = TPU_GKE_SLICEABLE,
				       .visit = note_host,
				       .context = &search };
	enum tpu_status status = tpu_gke_list(&gke->api, &query, deadline_ms, err);

	return status;
}

const struct tpu_backend tpu_gke_backend = {
	.create = create,
	.destroy = destroy,
	.form = tpu_gke_form,
	.deform = tpu_gke_deform,
	.probe = probe,
	.survey = tpu_gke_survey,
	.survey_remnants = tpu_gke_survey_remnants,
	.discover = discover,
};
