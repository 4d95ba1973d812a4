/* Multi-MIGs with no members, and policies with no multi-MIG. */
#include <string.h>

#include "lib/fabric/compute/slice.h"

struct search {
	const struct tpu_pod *pod;
	struct tpu_survey *survey;
	struct json_object *multi_migs; /* a set of names */
};

static void add_remnant(struct search *search, const char *name, struct tpu_shape shape)
{
	if (tpu_is_resource_name(name) && !tpu_survey_find(search->survey, name))
		tpu_survey_add(search->survey, name, search->pod, shape, TPU_SLICE_FORMING, "");
}

static void visit_multi_mig(struct json_object *item, void *context)
{
	struct search *search = context;
	const char *name = tpu_json_string(item, "name", "");

	tpu_json_set_bool(search->multi_migs, name, true);
	if (!tpu_json_int(tpu_json_member(item, "status", json_type_object), "membersCount", 0))
		add_remnant(search, name, tpu_multi_mig_parse(item).shape);
}

static void visit_policy(struct json_object *item, void *context)
{
	struct search *search = context;
	const struct json_object *policy =
		tpu_json_member(item, "workloadPolicy", json_type_object);
	const char *name = tpu_json_string(item, "name", "");
	struct tpu_shape shape;

	if (tpu_json_bool(search->multi_migs, name) ||
	    strcmp(tpu_json_string(policy, "acceleratorTopologyMode", ""), "PROVISION_ONLY") == 0 ||
	    tpu_shape_parse(tpu_json_string(policy, "acceleratorTopology", ""), &shape, NULL))
		return;
	add_remnant(search, name, shape);
}

enum tpu_status tpu_compute_survey_remnants(void *self, const struct tpu_pod *pod,
					    int64_t deadline_ms, struct tpu_survey *survey,
					    struct tpu_error *err)
{
	struct search search = { pod, survey, json_object_new_object() };
	struct tpu_compute_list listing = { tpu_region_url(self, tpu_place_of_pod(pod),
							   "multiMigs"),
					    visit_multi_mig, &search, .background = true };
	enum tpu_status status = tpu_compute_read_lists(self, &listing, 1, deadline_ms, err);

	if (status == TPU_OK) {
		listing.url = tpu_region_url(self, tpu_place_of_pod(pod), "resourcePolicies");
		listing.visit = visit_policy;
		status = tpu_compute_read_lists(self, &listing, 1, deadline_ms, err);
	}
	json_object_put(search.multi_migs);
	return status;
}
