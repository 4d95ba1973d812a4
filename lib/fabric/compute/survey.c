/* Health and slices. A healthy cube costs one request, and a super-slice one more. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/text.h"
#include "lib/fabric/compute/detail.h"
#include "lib/fabric/compute/slice.h"

/* Bounds the memory that parsed replies take. */
#define CUBES_AT_ONCE 48

struct surveyor {
	struct tpu_compute *compute;
	struct tpu_survey *survey;
	int64_t deadline_ms;
	struct tpu_error first;
};

static const struct tpu_pod *pod_of(const struct tpu_compute *compute, uint32_t cube)
{
	return &compute->inventory->pods[compute->inventory->cubes[cube].pod];
}

/* Sets *detail unless the cube is healthy, has no sub-slice and has no maintenance ahead. */
static enum tpu_status find_detail(struct surveyor *surveyor, uint32_t cube,
				   const struct tpu_cube_view *view,
				   const struct tpu_cube_detail **detail, struct tpu_error *err)
{
	struct tpu_cube_detail *kept = &surveyor->compute->details[cube];
	bool needed = view->unhealthy || view->n_partitions < TPU_CUBE_PARTITIONS;
	const struct tpu_maintenance *maintenance = &surveyor->compute->maintenance;

	for (int i = 0; i < view->n_partitions; i++)
		needed |= !*view->multi_mig && view->partitions[i].slice.state != TPU_SLICE_ABSENT;
	needed |= kept->sub_block ? tpu_maintenance_find(maintenance, kept->sub_block) != 0
				  : maintenance->notices.count > 0;
	*detail = needed ? kept : NULL;
	if (needed)
		return tpu_detail_refresh(surveyor->compute, cube, view, surveyor->deadline_ms,
					  err);
	kept->valid &= !kept->troubled;
	return TPU_OK;
}

static void add_sub_slices(struct surveyor *surveyor, uint32_t cube,
			   const struct tpu_cube_view *view, const struct tpu_cube_detail *detail)
{
	uint16_t present = surveyor->compute->inventory->cubes[cube].present;

	for (int i = 0; i < view->n_partitions; i++) {
		const struct tpu_partition *partition = &view->partitions[i];
		uint16_t places = present & tpu_detail_places(detail, partition);
		struct tpu_seen_slice *seen;

		if (partition->slice.state == TPU_SLICE_ABSENT || !places)
			continue;
		seen = tpu_survey_add(surveyor->survey, partition->owner,
				      pod_of(surveyor->compute, cube), partition->slice.shape,
				      partition->slice.state, partition->slice.message);
		tpu_slice_add_hosts(&seen->slice, cube, places);
	}
}

/* Its state stays unknown until read_multi_migs. */
static void add_member(struct surveyor *surveyor, uint32_t cube, const char *multi_mig)
{
	struct tpu_seen_slice *seen = tpu_survey_find(surveyor->survey, multi_mig);

	if (!seen)
		seen = tpu_survey_add(surveyor->survey, multi_mig, pod_of(surveyor->compute, cube),
				      (struct tpu_shape){ 0 }, TPU_SLICE_UNKNOWN, "");
	tpu_slice_add_hosts(&seen->slice, cube, surveyor->compute->inventory->cubes[cube].present);
}

static enum tpu_status absorb_cube(struct surveyor *surveyor, uint32_t cube,
				   const struct tpu_http_call *read, struct tpu_error *err)
{
	struct tpu_cube_survey *result = &surveyor->survey->cubes[cube];
	uint16_t present = surveyor->compute->inventory->cubes[cube].present;
	const struct tpu_cube_detail *detail;
	struct tpu_cube_view view;

	if (tpu_pass_error(&read->error, err) != TPU_OK ||
	    tpu_cube_view_parse(read->reply, &view, err) != TPU_OK ||
	    find_detail(surveyor, cube, &view, &detail, err) != TPU_OK)
		return err->code;
	if (*view.multi_mig)
		add_member(surveyor, cube, view.multi_mig);
	else {
		if (detail)
			add_sub_slices(surveyor, cube, &view, detail);
	}
	result->answered = true;
	result->degraded = view.degraded;
	result->maintenance_time = detail ? detail->maintenance_time : 0;
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++)
		if (present >> place & 1)
			result->hosts[place] = detail ? detail->hosts[place] : TPU_HOST_HEALTHY;
	return TPU_OK;
}

/* Notices name sub-blocks. One VM tells which of them a cube is, and that never changes. */
static void learn_sub_blocks(struct surveyor *surveyor, const uint32_t *cubes, size_t n_cubes)
{
	struct tpu_compute *compute = surveyor->compute;
	struct tpu_http_call reads[CUBES_AT_ONCE] = { 0 };

	for (size_t i = 0; i < n_cubes; i++) {
		uint16_t present = compute->inventory->cubes[cubes[i]].present;

		if (present && !compute->details[cubes[i]].sub_block)
			reads[i] = tpu_get_instance(compute, cubes[i] * TPU_CUBE_HOSTS +
								     __builtin_ctz(present));
		reads[i].background = true;
	}
	tpu_http_run(compute->http, reads, n_cubes, surveyor->deadline_ms, NULL);
	for (size_t i = 0; i < n_cubes; i++) {
		const char *id = tpu_instance_location(reads[i].reply, "subblock");

		if (*id)
			compute->details[cubes[i]].sub_block = tpu_hash(id);
		tpu_http_call_clear(&reads[i]);
	}
}

static void read_cubes(struct surveyor *surveyor, const uint32_t *cubes, size_t n_cubes)
{
	struct tpu_http_call reads[CUBES_AT_ONCE];

	if (surveyor->compute->maintenance.notices.count)
		learn_sub_blocks(surveyor, cubes, n_cubes);
	for (size_t i = 0; i < n_cubes; i++) {
		reads[i] = tpu_get_cube(surveyor->compute, cubes[i]);
		reads[i].background = true;
	}
	tpu_http_run(surveyor->compute->http, reads, n_cubes, surveyor->deadline_ms, NULL);
	for (size_t i = 0; i < n_cubes; i++) {
		struct tpu_error error;

		if (absorb_cube(surveyor, cubes[i], &reads[i], &error) != TPU_OK)
			tpu_keep_first_error(&surveyor->first, &error);
		tpu_http_call_clear(&reads[i]);
	}
}

static void absorb_multi_mig(struct tpu_seen_slice *seen, const struct json_object *multi_mig)
{
	struct tpu_slice_view view = tpu_multi_mig_parse(multi_mig);

	seen->slice.shape = view.shape;
	seen->state = view.state;
	tpu_copy(seen->message, sizeof(seen->message), view.message);
	tpu_make_printable(seen->message);
}

static void read_multi_migs(struct surveyor *surveyor, struct tpu_seen_slice *slices,
			    size_t n_slices)
{
	struct tpu_http_call reads[CUBES_AT_ONCE] = { 0 };

	for (size_t i = 0; i < n_slices; i++) {
		const struct tpu_slice *slice = &slices[i].slice;

		if (!slice->shape.n_axes && tpu_is_resource_name(slice->owner))
			reads[i] = tpu_get_multi_mig(surveyor->compute, slice->pod, slice->owner);
		reads[i].background = true;
	}
	tpu_http_run(surveyor->compute->http, reads, n_slices, surveyor->deadline_ms, NULL);
	for (size_t i = 0; i < n_slices; i++) {
		if (reads[i].reply)
			absorb_multi_mig(&slices[i], reads[i].reply);
		else if (reads[i].error.code == TPU_NOT_FOUND)
			slices[i].state = TPU_SLICE_DEFORMING;
		else
			tpu_keep_first_error(&surveyor->first, &reads[i].error);
		tpu_http_call_clear(&reads[i]);
	}
}

enum tpu_status tpu_compute_survey(void *self, const uint32_t *cubes, size_t n_cubes,
				   int64_t deadline_ms, struct tpu_survey *survey,
				   struct tpu_error *err)
{
	struct surveyor surveyor = { .compute = self,
				     .survey = survey,
				     .deadline_ms = deadline_ms };
	size_t first_slice = survey->n_slices;
	struct tpu_error error;

	if (tpu_maintenance_refresh(self, deadline_ms, &error) != TPU_OK)
		surveyor.first = error;
	for (size_t at = 0; at < n_cubes; at += CUBES_AT_ONCE)
		read_cubes(&surveyor, &cubes[at], MIN(n_cubes - at, CUBES_AT_ONCE));
	for (size_t at = first_slice; at < survey->n_slices; at += CUBES_AT_ONCE)
		read_multi_migs(&surveyor, &survey->slices[at],
				MIN(survey->n_slices - at, CUBES_AT_ONCE));
	return tpu_pass_error(&surveyor.first, err);
}
