/*
 * What a back end provides. The calls mean what they do in fabric.h, but get only the slices and
 * cubes of their own pods, with owner tags already checked.
 */
#pragma once

#include "lib/fabric/fabric.h"

struct tpu_backend {
	/* Runs before the first call that needs this back end. Contacts nothing. */
	enum tpu_status (*create)(const struct tpu_config *config, const char *state_directory,
				  void **self, struct tpu_error *err);
	void (*destroy)(void *self);

	/*
	 * Need not roll back or find the cause. After TPU_HARDWARE or TPU_CONFLICT, for anything
	 * that the fabric refused or failed, the caller surveys the cubes and blames what it finds.
	 * The hosts set in suspects are blamed only if it finds nothing, so the judge must have
	 * borne them out. TPU_NOT_FOUND is for a refusal that may pass: with nothing found, it is
	 * an outage.
	 */
	enum tpu_status (*form)(void *self, const struct tpu_slice *slices, size_t n_slices,
				int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err);
	enum tpu_status (*deform)(void *self, const struct tpu_slice *slices, size_t n_slices,
				  int64_t deadline_ms, struct tpu_error *err);
	enum tpu_status (*probe)(void *self, const struct tpu_slice *slice, int64_t deadline_ms,
				 enum tpu_slice_state *state, struct tpu_error *err);
	/* survey->cubes is allocated and zeroed. */
	enum tpu_status (*survey)(void *self, const uint32_t *cubes, size_t n_cubes,
				  int64_t deadline_ms, struct tpu_survey *survey,
				  struct tpu_error *err);

	/* The rest may be NULL. */
	enum tpu_status (*survey_remnants)(void *self, const struct tpu_pod *pod,
					   int64_t deadline_ms, struct tpu_survey *survey,
					   struct tpu_error *err);
	enum tpu_status (*report_fault)(void *self, struct tpu_fault_report *report,
					int64_t deadline_ms, struct tpu_error *err);
	/* Calls tpu_discovery_add for each host, in any order. */
	enum tpu_status (*discover)(void *self, struct tpu_discovery *discovery,
				    int64_t deadline_ms, struct tpu_error *err);
};

#define TPU_DECLARE_BACKEND(identifier, name) extern const struct tpu_backend tpu_##name##_backend;
TPU_FABRIC_TABLE(TPU_DECLARE_BACKEND)

/* From Google's names, such as "ACTIVATING". "INCOMPLETE" is unknown: its meaning varies. */
enum tpu_slice_state tpu_slice_state_parse(const char *name);

/* What a form makes of a state. TPU_TIMEOUT means "not yet", with the words for when time is up. */
enum tpu_status tpu_check_formed(const struct tpu_slice *slice, enum tpu_slice_state state,
				 const char *message, struct tpu_error *err);

/* The survey's slice of that owner, or NULL. Untagged slices are never found. */
struct tpu_seen_slice *tpu_survey_find(const struct tpu_survey *survey, const char *owner);

/* A new slice with no hosts, valid until the next is added. */
struct tpu_seen_slice *tpu_survey_add(struct tpu_survey *survey, const char *owner,
				      const struct tpu_pod *pod, struct tpu_shape shape,
				      enum tpu_slice_state state, const char *message);

/* For an unhealthy partition around that place, once the hosts' states are set. */
void tpu_survey_mark_unfit(struct tpu_cube_survey *cube, unsigned place, unsigned n_hosts);

/* Appends the hosts at these places of a cube. */
void tpu_slice_add_hosts(struct tpu_slice *slice, uint32_t cube, uint16_t places);

/* Sets the slice's hosts in masks, one per cube of the inventory. */
void tpu_slice_mark_hosts(const struct tpu_slice *slice, uint16_t *masks);

/* Keeps the first of several failures: *first starts with the code TPU_OK. */
void tpu_keep_first_error(struct tpu_error *first, const struct tpu_error *next);
/* Returns its code, and copies it to err if it is a failure. */
enum tpu_status tpu_pass_error(const struct tpu_error *first, struct tpu_error *err);
