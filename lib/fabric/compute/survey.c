/* Health and slices. A healthy cube costs one request, and a super-slice one more. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/compute/detail.h"
#include "lib/fabric/compute/slice.h"

/* Bounds the memory that parsed replies take. */
#define CUBES_AT_ONCE 48
/* The VMs of more cubes than this are cheaper to list. */
#define CUBES_READ_BY_VM 2
#define CENSUS_MS 20000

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

static bool wants_all_vms(const struct surveyor *surveyor, uint32_t cube,
			  const struct tpu_cube_view *view)
{
	bool wanted = view->unhealthy || view->n_partitions < TPU_CUBE_PARTITIONS ||
		      surveyor->compute->details[cube].notice.maintenance;

	for (int i = 0; surveyor->survey->scope != TPU_SURVEY_HEALTH && i < view->n_partitions; i++)
		wanted |= !*view->multi_mig && view->partitions[i].slice.state != TPU_SLICE_ABSENT;
	return wanted;
}

/* Only a cube that lacks a VM may lack partitions. */
static bool explains_absences(const struct tpu_cube_view *view, uint16_t present,
			      const struct tpu_cube_survey *result)
{
	bool lacks_vm = present != UINT16_MAX;

	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++)
		lacks_vm |= result->hosts[place] == TPU_HOST_MISSING ||
			    result->hosts[place] == TPU_HOST_NOT_FOUND;
	return lacks_vm || view->n_partitions == TPU_CUBE_PARTITIONS;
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
	const struct tpu_cube *listed = &surveyor->compute->inventory->cubes[cube];
	const struct tpu_cube_detail *detail = &surveyor->compute->details[cube];
	struct tpu_cube_survey result = { .answered = true };
	struct tpu_cube_view view;

	if (tpu_pass_error(&read->error, err) != TPU_OK ||
	    tpu_cube_view_parse(read->reply, &view, err) != TPU_OK ||
	    (view.n_partitions && tpu_detail_refresh(surveyor->compute, cube, &view,
						     wants_all_vms(surveyor, cube, &view),
						     surveyor->deadline_ms, err) != TPU_OK))
		return err->code;
	tpu_detail_describe(detail, &view, listed->present, &result);
	if (!view.n_partitions || !explains_absences(&view, listed->present, &result))
		return tpu_fail(err, TPU_UNAVAILABLE,
				"the fabric lists %d of cube %s's %d partitions", view.n_partitions,
				listed->name, TPU_CUBE_PARTITIONS);
	if (!*view.multi_mig)
		add_sub_slices(surveyor, cube, &view, detail);
	else if (surveyor->survey->scope != TPU_SURVEY_HEALTH)
		add_member(surveyor, cube, view.multi_mig);
	result.degraded = view.degraded;
	surveyor->survey->cubes[cube] = result;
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
			slices[i].state = TPU_SLICE_ABSENT;
		else
			tpu_keep_first_error(&surveyor->first, &reads[i].error);
		tpu_http_call_clear(&reads[i]);
	}
}

/* Returns how many cubes' maintenance has changed. */
static size_t take_up_notices(struct surveyor *surveyor)
{
	struct tpu_compute *compute = surveyor->compute;
	size_t n_changed = 0;

	for (uint32_t cube = 0; cube < compute->inventory->n_cubes; cube++) {
		struct tpu_cube_detail *detail = &compute->details[cube];
		const struct tpu_notice *notice =
			tpu_notices_find(&compute->notices, detail->sub_block);
		bool is_first = !detail->notice.health;
		bool has_changed;

		if (!notice)
			continue;
		has_changed = !is_first && notice->maintenance != detail->notice.maintenance;
		for (unsigned place = 0; has_changed && place < TPU_CUBE_HOSTS; place++)
			detail->vms[place].is_stale = true;
		surveyor->survey->cubes[cube].has_news |=
			has_changed || (!is_first && notice->health != detail->notice.health);
		n_changed += has_changed;
		detail->notice = *notice;
	}
	return n_changed;
}

/* The few reads that tell of a whole pod. */
static void read_news(struct surveyor *surveyor, const uint32_t *cubes, size_t n_cubes)
{
	struct tpu_compute *compute = surveyor->compute;
	struct tpu_error error;

	if (tpu_notices_refresh(compute, surveyor->deadline_ms, &error) != TPU_OK)
		surveyor->first = error;
	if (take_up_notices(surveyor) > CUBES_READ_BY_VM)
		compute->census.due_ms = 0;
	/* A long list must not use up the time of the cubes. */
	surveyor->deadline_ms -= tpu_now_ms();
	if (tpu_census_take(compute, tpu_now_ms() + CENSUS_MS, surveyor->survey, &error) != TPU_OK)
		tpu_keep_first_error(&surveyor->first, &error);
	surveyor->deadline_ms += tpu_now_ms();
	for (size_t at = 0; compute->notices.count && at < n_cubes; at += CUBES_AT_ONCE)
		learn_sub_blocks(surveyor, &cubes[at], MIN(n_cubes - at, CUBES_AT_ONCE));
	take_up_notices(surveyor);
}

enum tpu_status tpu_compute_survey(void *self, const uint32_t *cubes, size_t n_cubes,
				   int64_t deadline_ms, struct tpu_survey *survey,
				   struct tpu_error *err)
{
	struct surveyor surveyor = { .compute = self,
				     .survey = survey,
				     .deadline_ms = deadline_ms };
	size_t first_slice = survey->n_slices;

	if (survey->scope == TPU_SURVEY_ALL)
		read_news(&surveyor, cubes, n_cubes);
	for (size_t at = 0; at < n_cubes; at += CUBES_AT_ONCE)
		read_cubes(&surveyor, &cubes[at], MIN(n_cubes - at, CUBES_AT_ONCE));
	for (size_t at = first_slice; at < survey->n_slices; at += CUBES_AT_ONCE)
		read_multi_migs(&surveyor, &survey->slices[at],
				MIN(survey->n_slices - at, CUBES_AT_ONCE));
	survey->reads_a_minute = tpu_http_pace(surveyor.compute->http);
	return tpu_pass_error(&surveyor.first, err);
}
