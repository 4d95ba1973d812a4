/*
 * What a user asks for. The same table of options serves the command line, the environment twins
 * and the text form, "tpu-topology=8x8x8 tpu-slices=2", which travels to slurmctld and is what
 * users write in a job's comment. All input is untrusted.
 */
#pragma once

#include "lib/base/text.h"
#include "lib/model/shape/shape.h"

#define TPU_MAX_FALLBACKS 8
#define TPU_MAX_SHAPES 16
#define TPU_MAX_SLICES 256

/* The job-control variable that carries the text form from spank_tpu to job_submit/tpuslice. */
#define TPU_REQUEST_VARIABLE "TPUSLICE_REQUEST"
/* The user's, for sbatch, which passes it on likewise: a count of one node gives way to the shape.
 */
#define TPU_IGNORE_COUNTS_VARIABLE "TPUSLICE_IGNORE_COUNTS"

/* In each of these, 0 means that the user said nothing. */
enum tpu_fallback_mode {
	TPU_FALLBACK_UNSET,
	TPU_FALLBACK_NONE,
	TPU_FALLBACK_AUTO,
	TPU_FALLBACK_LIST,
};

enum tpu_health_choice {
	TPU_HEALTH_UNSET,
	TPU_HEALTH_HEALTHY,
	TPU_HEALTH_DEGRADED,
};

enum tpu_framework {
	TPU_FRAMEWORK_UNSET,
	TPU_FRAMEWORK_JAX,
	TPU_FRAMEWORK_TORCH_XLA,
	TPU_FRAMEWORK_TORCH_TPU,
	TPU_FRAMEWORK_PATHWAYS,
	TPU_FRAMEWORK_NONE,
};

struct tpu_fallback {
	enum tpu_fallback_mode mode;
	uint32_t n_shapes;
	struct tpu_shape shapes[TPU_MAX_FALLBACKS];
};

#define TPU_MAX_RESTARTS 100
#define TPU_MAX_WATCHDOG_S (7 * 86400)
/* --tpu-watchdog=none, which beats the site's default. */
#define TPU_NO_WATCHDOG UINT32_MAX

/* Restarts after a crash or a hang on sound hardware. */
struct tpu_restart_policy {
	uint32_t max;
	bool lists_statuses;
	uint8_t statuses[256 / 8]; /* a bit for each of the script's that counts as a crash */
};

static inline bool tpu_status_is_crash(const struct tpu_restart_policy *policy, uint8_t status)
{
	return status &&
	       (!policy->lists_statuses || policy->statuses[status / 8] >> status % 8 & 1);
}

/* The rest of a list of shapes, largest first. */
struct tpu_smaller_shapes {
	uint32_t count;
	bool is_range; /* only its low end is here, until the generation is known */
	struct tpu_shape shapes[TPU_MAX_SHAPES - 1];
};

/* A plain value: { 0 } is the empty request, and assignment copies it. */
struct tpu_request {
	struct tpu_shape topology; /* of a list or a range, the largest */
	struct tpu_smaller_shapes smaller;
	/* The parts of --tpu-type, whichever it had. */
	const struct tpu_generation *generation;
	uint32_t type_chips;
	struct tpu_shape type_shape;
	uint32_t min_slices;
	uint32_t max_slices;
	struct tpu_fallback fallback;
	bool regrow;
	bool movable;
	enum tpu_health_choice health;
	enum tpu_framework framework;
	uint32_t watchdog_s;
	struct tpu_restart_policy restarts;
	uint8_t signal;      /* of a warning */
	bool signals_script; /* and not its steps */
};

struct tpu_option {
	const char *name;       /* without dashes: "tpu-topology" */
	const char *value_name; /* NULL for a flag */
	const char *help;
};

#define TPU_N_OPTIONS 12

const struct tpu_option *tpu_option_at(size_t index);

/* Sets one option, or leaves request as it was. value is NULL for a bare flag. */
enum tpu_status tpu_request_set(struct tpu_request *request, const char *name, const char *value,
				struct tpu_error *err);

/* Whether a job's comment, which may be NULL, holds options or near misses and nothing else. */
bool tpu_comment_is_request(const char *comment);

/*
 * Applies every "tpu-NAME[=VALUE]" word of text on top of request. Other words are skipped, but a
 * near miss of an option's name with a value is refused. *found tells whether any option was there.
 */
enum tpu_status tpu_request_parse(struct tpu_request *request, const char *text, bool *found,
				  struct tpu_error *err);

/* Appends the text form, which parses back to an equal request. */
void tpu_request_format(const struct tpu_request *request, struct tpu_text *text);

enum tpu_status tpu_fallback_parse(const char *text, struct tpu_fallback *fallback,
				   struct tpu_error *err);

/* JAX is the default framework. */
bool tpu_request_uses_jax(const struct tpu_request *request);

/*
 * The shape that topology and type together ask for; no shape if they name none. It is checked for
 * request->generation or, with none, for some generation. So are listed fallbacks, which must also
 * be smaller.
 */
enum tpu_status tpu_request_shape(const struct tpu_request *request, struct tpu_shape *shape,
				  struct tpu_error *err);

/* The smallest shape that the request would start on. */
static inline struct tpu_shape tpu_request_least(const struct tpu_request *request)
{
	return request->smaller.count ? request->smaller.shapes[request->smaller.count - 1]
				      : request->topology;
}
