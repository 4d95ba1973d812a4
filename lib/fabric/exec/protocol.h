/* The JSON that a site's program reads and prints. docs/fabrics.md describes it. */
#pragma once

#include "lib/base/json.h"
#include "lib/fabric/backend.h"

struct tpu_exec_program {
	const char *path;
	const struct tpu_inventory *inventory;
};

/* A request with its version, its time limit and these slices, if any. May be NULL. */
struct json_object *tpu_exec_request(const struct tpu_exec_program *program,
				     const struct tpu_slice *slices, size_t n_slices,
				     int64_t deadline_ms);

/* Adds "pod" and "hosts", which are those of the slice. */
void tpu_exec_describe_hosts(const struct tpu_exec_program *program, const struct tpu_slice *slice,
			     struct json_object *object);

/*
 * Runs "PROGRAM ACTION" with the request, which is taken over, as its input; or with input_fd, if
 * that is above 0. The caller puts *reply, which is set after TPU_OK and after TPU_HARDWARE: the
 * program refused with an "error".
 */
enum tpu_status tpu_exec_ask(const struct tpu_exec_program *program, const char *action,
			     struct json_object *request, int input_fd, int64_t deadline_ms,
			     struct json_object **reply, struct tpu_error *err);

/* The host that a JSON string names, or TPU_NO_HOST. */
uint32_t tpu_exec_host(const struct tpu_exec_program *program, struct json_object *name);

/* Fills in the survey from a reply about the hosts of asked. An unusable one changes nothing. */
enum tpu_status tpu_exec_parse_survey(const struct tpu_exec_program *program,
				      const struct tpu_slice *asked,
				      const struct json_object *reply, struct tpu_survey *survey,
				      struct tpu_error *err);

/* As tpu_backend.survey: one run of the program for each pod. */
enum tpu_status tpu_exec_survey(const struct tpu_exec_program *program, const uint32_t *cubes,
				size_t n_cubes, int64_t deadline_ms, struct tpu_survey *survey,
				struct tpu_error *err);

/* A new survey of the hosts of these slices. The caller always clears it. */
enum tpu_status tpu_exec_survey_slices(const struct tpu_exec_program *program,
				       const struct tpu_slice *slices, size_t n_slices,
				       int64_t deadline_ms, struct tpu_survey *survey,
				       struct tpu_error *err);
