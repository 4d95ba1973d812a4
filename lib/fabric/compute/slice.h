/* The back end's calls, as in backend.h, and the reading of one slice's state that they share. */
#pragma once

#include "lib/fabric/compute/api.h"
#include "lib/fabric/compute/resources.h"

enum tpu_status tpu_compute_form(void *self, const struct tpu_slice *slices, size_t n_slices,
				 int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err);
enum tpu_status tpu_compute_deform(void *self, const struct tpu_slice *slices, size_t n_slices,
				   int64_t deadline_ms, struct tpu_error *err);
enum tpu_status tpu_compute_survey(void *self, const uint32_t *cubes, size_t n_cubes,
				   int64_t deadline_ms, struct tpu_survey *survey,
				   struct tpu_error *err);
enum tpu_status tpu_compute_survey_remnants(void *self, const struct tpu_pod *pod,
					    int64_t deadline_ms, struct tpu_survey *survey,
					    struct tpu_error *err);
enum tpu_status tpu_compute_discover(void *self, struct tpu_discovery *discovery,
				     int64_t deadline_ms, struct tpu_error *err);

/* The one read that shows a slice's state. */
struct tpu_http_call tpu_get_slice(const struct tpu_compute *compute,
				   const struct tpu_slice *slice);

/* Interprets that read. *partition is the id of a sub-slice that exists, inside the reply. */
enum tpu_status tpu_slice_view_parse(const struct tpu_slice *slice,
				     const struct tpu_http_call *call, struct tpu_slice_view *view,
				     const char **partition, struct tpu_error *err);
