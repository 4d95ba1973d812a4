/*
 * The control plane that forms slices, behind one interface for every back end. Every call is
 * idempotent, may be killed midway, and gives up at its deadline (on the clock of tpu_now_ms).
 * Callers serialise the work on one owner tag, and always pass an err. Never used inside slurmctld.
 */
#pragma once

#include "lib/fabric/discovery.h"
#include "lib/model/config/config.h"
#include "lib/policy/evidence/judge.h"

struct tpu_fabric;

struct tpu_slice {
	char owner[64];
	const struct tpu_pod *pod;
	struct tpu_shape shape;
	uint32_t *hosts; /* ids in tree order */
	size_t n_hosts;
};

enum tpu_slice_state {
	TPU_SLICE_ABSENT,
	TPU_SLICE_FORMING, /* or only partly there */
	TPU_SLICE_ACTIVE,
	TPU_SLICE_ACTIVE_DEGRADED,
	TPU_SLICE_FAILED,
	TPU_SLICE_DEFORMING,
	TPU_SLICE_UNKNOWN, /* a state that this release does not know; not a failure */
};

struct tpu_seen_slice {
	struct tpu_slice slice; /* owner is "" if it has no tag; hosts are those it really holds */
	enum tpu_slice_state state;
	char message[256];
};

enum tpu_host_state {
	TPU_HOST_UNKNOWN, /* not asked for, or the query failed: change nothing */
	TPU_HOST_HEALTHY,
	TPU_HOST_CHIP_ERROR,
	TPU_HOST_HBM_ERROR,
	TPU_HOST_LINK_ERROR,
	TPU_HOST_UNHEALTHY,   /* with no cause given */
	TPU_HOST_MISSING,     /* its VM is stopped or gone */
	TPU_HOST_MAINTENANCE, /* announced or under way; the host still works until it starts */
	TPU_HOST_PREEMPTING,  /* a Spot VM that has had its notice */
	/* One reading of these proves nothing. */
	TPU_HOST_NOT_FOUND, /* the fabric knows no such VM, but reports no fault */
	TPU_HOST_REPLACED,  /* likewise, and its cube has all its VMs */
};

struct tpu_cube_survey {
	bool answered;
	bool degraded;
	bool has_news; /* it should be read soon; also set on cubes that were not asked for */
	time_t maintenance_times[TPU_CUBE_HOSTS]; /* announced; 0 for none */
	enum tpu_host_state hosts[TPU_CUBE_HOSTS];
	/* The size of the smallest partition around it that is unhealthy with sound hosts; or 0. */
	uint8_t unfit_from[TPU_CUBE_HOSTS];
};

/* What a survey is for. A back end may leave out what comes later here, to spare the quota. */
enum tpu_survey_scope {
	TPU_SURVEY_ALL,
	TPU_SURVEY_SLICES, /* no maintenance, and no news of other cubes */
	TPU_SURVEY_HEALTH, /* nor any slices */
};

/* What a host's state says, and what a slice's says once it has been formed. */
enum tpu_word tpu_word_of_host(enum tpu_host_state state);
enum tpu_word tpu_word_of_slice(enum tpu_slice_state state);

struct tpu_survey {
	struct tpu_cube_survey *cubes; /* one per cube of the inventory */
	struct tpu_seen_slice *slices; /* all that hold a host of a cube that answered */
	size_t n_slices;
	enum tpu_survey_scope scope;
	uint32_t reads_a_minute; /* to which the back end now keeps; 0 if it has no pace */
};

/*
 * One handle serves every pod, each by its own back end, and keeps connections and tokens. config
 * must outlive it. Operations in flight are noted in state_directory. Contacts nothing yet.
 */
void tpu_fabric_create(const struct tpu_config *config, const char *state_directory,
		       struct tpu_fabric **fabric);
void tpu_fabric_destroy(struct tpu_fabric *fabric);

/*
 * Returns once every slice is active; they form side by side. TPU_UNAVAILABLE: the fabric is out,
 * and another call takes up where this one stopped. After any other failure all are rolled back, as
 * far as the fabric allows, which may take some seconds past the deadline. TPU_CONFLICT: another
 * slice is in the way. TPU_HARDWARE: hosts are broken. TPU_NEVER_FITS: they are sound, but their
 * partition is not. These three set those hosts in blamed, one mask per cube of the inventory.
 */
enum tpu_status tpu_fabric_form(struct tpu_fabric *fabric, const struct tpu_slice *slices,
				size_t n_slices, int64_t deadline_ms, uint16_t *blamed,
				struct tpu_error *err) TPU_NEEDS(6);

/*
 * Returns once nothing is left under these owner tags. Touches nothing under another tag, and first
 * waits for any operation that a killed former left in flight.
 */
enum tpu_status tpu_fabric_deform(struct tpu_fabric *fabric, const struct tpu_slice *slices,
				  size_t n_slices, int64_t deadline_ms, struct tpu_error *err)
	TPU_NEEDS(5);

/* One slice's state, in as few requests as the back end allows. An error says nothing of it. */
enum tpu_status tpu_fabric_probe(struct tpu_fabric *fabric, const struct tpu_slice *slice,
				 int64_t deadline_ms, enum tpu_slice_state *state,
				 struct tpu_error *err) TPU_NEEDS(5);

/*
 * Health and slices of the given cubes (indices), read side by side. If some do not answer, the
 * first error is returned and the rest is still filled in. The caller always clears the survey.
 * Paced by FabricRequestRate, so allow about n_cubes / FabricRequestRate seconds.
 */
enum tpu_status tpu_fabric_survey(struct tpu_fabric *fabric, const uint32_t *cubes, size_t n_cubes,
				  int64_t deadline_ms, struct tpu_survey *survey,
				  struct tpu_error *err) TPU_NEEDS(6);

enum tpu_status tpu_fabric_survey_for(struct tpu_fabric *fabric, enum tpu_survey_scope scope,
				      const uint32_t *cubes, size_t n_cubes, int64_t deadline_ms,
				      struct tpu_survey *survey, struct tpu_error *err)
	TPU_NEEDS(7);

/* Adds to survey the pod's slices that hold no host, such as a policy left by a killed prolog. */
enum tpu_status tpu_fabric_survey_remnants(struct tpu_fabric *fabric, const struct tpu_pod *pod,
					   int64_t deadline_ms, struct tpu_survey *survey,
					   struct tpu_error *err) TPU_NEEDS(5);
void tpu_survey_clear(struct tpu_survey *survey);

struct tpu_fault_report {
	uint32_t host;
	const char *behavior; /* "chip", "performance" or "corruption"; NULL if it is not known */
	const char *description;
	char operation[128]; /* set to the fabric's name for the repair, if it gives one */
};

/*
 * Tells the fabric that a host is broken, which disrupts its VM at once. Returns when the report is
 * accepted. TPU_NEVER_FITS: this back end has nobody to tell.
 */
enum tpu_status tpu_fabric_report_fault(struct tpu_fabric *fabric, struct tpu_fault_report *report,
					int64_t deadline_ms, struct tpu_error *err) TPU_NEEDS(4);

/* Adds to discovery every host that the back end can slice, whether in the inventory or not. */
enum tpu_status tpu_fabric_discover(struct tpu_fabric *fabric, enum tpu_fabric_kind kind,
				    struct tpu_discovery *discovery, int64_t deadline_ms,
				    struct tpu_error *err) TPU_NEEDS(5);
