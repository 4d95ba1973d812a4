#include "lib/policy/recovery/sizes.h"

#include <sys/param.h>

#define MAX_DOUBLINGS 6
#define CLEANUP_S 30

static void add_size(struct tpu_sizes *sizes, struct tpu_shape shape)
{
	uint32_t chips = tpu_shape_chips(shape);
	uint32_t at = sizes->n_targets;

	for (uint32_t i = 0; i < sizes->n_targets; i++)
		if (tpu_shape_equal(sizes->targets[i].shape, shape))
			return;
	for (; tpu_shape_chips(sizes->targets[at - 1].shape) < chips; at--)
		sizes->targets[at] = sizes->targets[at - 1];
	sizes->targets[at] = sizes->targets[0];
	sizes->targets[at].shape = shape;
	sizes->n_targets++;
}

struct tpu_sizes tpu_sizes_of(const struct tpu_request *request,
			      const struct tpu_fallback *site_default, uint32_t chips_per_host)
{
	const struct tpu_fallback *fallback =
		request->fallback.mode == TPU_FALLBACK_UNSET ? site_default : &request->fallback;
	struct tpu_sizes sizes = { .targets = { tpu_target_of_request(request) }, .n_targets = 1 };
	uint32_t chips = tpu_shape_chips(tpu_request_least(request));
	struct tpu_shape shape;

	sizes.targets[0].shape = request->topology;
	for (uint32_t i = 0; i < request->smaller.count; i++)
		add_size(&sizes, request->smaller.shapes[i]);
	/* Part of a host is no easier to find than the host. */
	for (uint32_t share = 2; fallback->mode == TPU_FALLBACK_AUTO && share <= 4; share *= 2)
		if (tpu_shape_at_most(request->generation, chips / share, &shape) &&
		    tpu_shape_chips(shape) >= chips_per_host)
			add_size(&sizes, shape);
	/* A site's list serves every generation and size. */
	for (uint32_t i = 0; fallback->mode == TPU_FALLBACK_LIST && i < fallback->n_shapes; i++)
		if (tpu_shape_chips(fallback->shapes[i]) <= chips &&
		    tpu_shape_check(request->generation, fallback->shapes[i], NULL) == TPU_OK)
			add_size(&sizes, fallback->shapes[i]);
	return sizes;
}

void tpu_sizes_cap(struct tpu_sizes *sizes, const struct tpu_request *request,
		   struct tpu_shape last)
{
	uint32_t most = MAX(tpu_shape_chips(last), tpu_shape_chips(tpu_request_least(request)));
	uint32_t n_kept = 0;

	for (uint32_t i = 0; i < sizes->n_targets; i++)
		if (tpu_shape_chips(sizes->targets[i].shape) <= most)
			sizes->targets[n_kept++] = sizes->targets[i];
	sizes->n_targets = n_kept;
}

static uint32_t index_of(const struct tpu_sizes *sizes, struct tpu_shape shape)
{
	for (uint32_t i = 0; i < sizes->n_targets; i++)
		if (tpu_shape_equal(sizes->targets[i].shape, shape))
			return i;
	return 0;
}

struct tpu_target tpu_sizes_choose(const struct tpu_sizes *sizes,
				   const struct tpu_size_query *query)
{
	uint32_t last = index_of(sizes, query->last_shape);
	time_t soonest_start = TPU_FOREVER;
	uint32_t soonest = last;

	for (uint32_t i = 0; i < sizes->n_targets; i++) {
		time_t start = query->earliest_start(sizes->targets[i], query->context);

		if (start <= query->now || (i == last && start <= query->fall_back_at))
			return sizes->targets[i];
		if (start < soonest_start) {
			soonest_start = start;
			soonest = i;
		}
	}
	return sizes->targets[soonest];
}

bool tpu_regrow_target(const struct tpu_request *request, struct tpu_shape shape, uint32_t n_slices,
		       struct tpu_target *target)
{
	uint32_t worth = n_slices * tpu_shape_chips(shape) / tpu_shape_chips(request->topology);

	*target = tpu_target_of_request(request);
	target->shape = request->topology;
	if (request->smaller.count)
		return tpu_shape_chips(shape) < tpu_shape_chips(request->topology);
	if (tpu_shape_equal(shape, request->topology)) {
		target->min_slices = request->max_slices;
		return n_slices < request->max_slices;
	}
	/* With a range of slices, only a move to more chips is worth a restart. */
	if (worth >= target->min_slices)
		target->min_slices = worth < request->max_slices ? worth + 1 : request->max_slices;
	return true;
}

bool tpu_move_target(const struct tpu_job_record *record, enum tpu_cause cause,
		     struct tpu_target *target)
{
	const struct tpu_grant *grant = &record->grant;

	*target = (struct tpu_target){ grant->shape, grant->n_slices, grant->n_slices };
	return cause != TPU_CAUSE_REGROW ||
	       (record->request.regrow &&
		tpu_regrow_target(&record->request, grant->shape, grant->n_slices, target));
}

struct tpu_verdict tpu_recovery_judge(const struct tpu_config *config,
				      const struct tpu_attempt *attempt, uint32_t n_in_a_row)
{
	bool progressed =
		attempt->ready && attempt->end - attempt->ready >= config->progress_time_s;
	struct tpu_verdict verdict = { .n_in_a_row = progressed ? 0 : n_in_a_row };

	if (!tpu_cause_is(attempt->cause, TPU_COUNTS))
		return verdict;
	/* Other hosts are no cure for a fabric that fails, so give it time. */
	if (tpu_cause_is(attempt->cause, TPU_BACKS_OFF))
		verdict.delay_s = 1U << (n_in_a_row < MAX_DOUBLINGS ? n_in_a_row : MAX_DOUBLINGS);
	verdict.hold = ++verdict.n_in_a_row > config->max_recoveries;
	return verdict;
}

time_t tpu_recovery_claim_until(const struct tpu_config *config, time_t end)
{
	return end + config->fallback_after_s + CLEANUP_S;
}
