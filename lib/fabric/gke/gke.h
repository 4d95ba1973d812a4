/* Fabric=gke: a slice is a Slice object named by its owner tag, and health is in Nodes' labels. */
#pragma once

#include "lib/fabric/backend.h"
#include "lib/fabric/gke/mirror.h"

struct tpu_gke {
	struct tpu_gke_api api;
	struct tpu_gke_mirror mirror;
};

/* These are the members of tpu_gke_backend; self is a struct tpu_gke. */
enum tpu_status tpu_gke_form(void *self, const struct tpu_slice *slices, size_t n_slices,
			     int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err);
enum tpu_status tpu_gke_deform(void *self, const struct tpu_slice *slices, size_t n_slices,
			       int64_t deadline_ms, struct tpu_error *err);
enum tpu_status tpu_gke_survey(void *self, const uint32_t *cubes, size_t n_cubes,
			       int64_t deadline_ms, struct tpu_survey *survey,
			       struct tpu_error *err);
enum tpu_status tpu_gke_survey_remnants(void *self, const struct tpu_pod *pod, int64_t deadline_ms,
					struct tpu_survey *survey, struct tpu_error *err);
