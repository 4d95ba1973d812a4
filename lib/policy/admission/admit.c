#include "lib/policy/admission/admit.h"

#include "lib/policy/placement/nearest.h"

/* A generation and machine type that the job's partitions have, being tried for the request. */
struct trial {
	struct tpu_board *board;
	const struct tpu_submission *submission;
	const struct tpu_pod *kind;
	struct tpu_query query;
};

static uint32_t count_cubes(const struct tpu_pod *pod, const uint16_t *hosts, bool whole_only)
{
	uint32_t n_cubes = 0;

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++)
		n_cubes += whole_only ? hosts[cube] == TPU_WHOLE_CUBE : hosts[cube] != 0;
	return n_cubes;
}

static bool is_same_kind(const struct tpu_pod *a, const struct tpu_pod *b)
{
	return a->generation == b->generation && a->chips_per_host == b->chips_per_host;
}

/* The first pod after previous that is in the partitions and of a kind not seen before it. */
static const struct tpu_pod *next_kind(const struct tpu_inventory *inventory, const uint16_t *hosts,
				       const struct tpu_pod *previous)
{
	for (uint32_t i = previous ? previous - inventory->pods + 1 : 0; i < inventory->n_pods;
	     i++) {
		const struct tpu_pod *pod = &inventory->pods[i];
		bool is_new = count_cubes(pod, hosts, false);

		for (const struct tpu_pod *seen = inventory->pods; is_new && seen < pod; seen++)
			is_new = !is_same_kind(seen, pod) || !count_cubes(seen, hosts, false);
		if (is_new)
			return pod;
	}
	return NULL;
}

/* How many slices of the shape a pod holds, at most, beside its spare cubes. */
static uint32_t slices_beside_spares(const struct trial *trial, const struct tpu_pod *pod,
				     uint32_t slice_hosts)
{
	uint32_t n_spares = tpu_pod_is_optical(pod) ? trial->submission->spare_cubes : 0;
	uint32_t n_cubes = count_cubes(pod, trial->submission->hosts, false);

	if (n_cubes > pod->n_cubes - n_spares)
		n_cubes = pod->n_cubes - n_spares;
	return pod->n_cubes > n_spares ? n_cubes * TPU_CUBE_HOSTS / slice_hosts : 0;
}

/* How many slices of the shape the partitions could hold, counting no further than limit. */
static uint32_t count_slices(const struct trial *trial, struct tpu_shape shape, uint32_t limit)
{
	const struct tpu_inventory *inventory = trial->board->inventory;
	struct tpu_query query = trial->query;
	struct tpu_placement placement;
	uint32_t room = 0;

	query.shape = shape;
	query.min_slices = 1;
	query.max_slices = limit;
	if (tpu_place(trial->board, &query, &placement) != TPU_OK)
		return 0;
	if (!trial->submission->spare_cubes)
		return placement.n_slices;
	for (uint32_t i = 0; i < inventory->n_pods; i++) {
		if (tpu_pod_offers(inventory, &inventory->pods[i], &query))
			room += slices_beside_spares(trial, &inventory->pods[i],
						     placement.hosts_per_slice);
	}
	return room < placement.n_slices ? room : placement.n_slices;
}

static bool fits(struct tpu_shape shape, const void *trial)
{
	return count_slices(trial, shape, 1);
}

static struct tpu_shape nearest_fit(const struct trial *trial, uint64_t n_chips, bool above)
{
	return tpu_nearest_shape(trial->kind->generation, n_chips, above,
				 (struct tpu_shape_test){ fits, trial });
}

static enum tpu_status shape_of_node_count(const struct trial *trial, struct tpu_shape *shape,
					   struct tpu_error *err)
{
	uint32_t n_nodes = trial->submission->counts.min_nodes;
	uint32_t n_slices = trial->query.min_slices;
	uint32_t host_chips = trial->kind->chips_per_host;
	uint64_t n_chips = (uint64_t)n_nodes * host_chips / n_slices;
	struct tpu_text nearest = { 0 };

	if (!n_nodes)
		return tpu_fail(err, TPU_BAD_INPUT,
				"the request names no shape; add one, such as --tpu-topology=%s",
				tpu_shape_name(nearest_fit(trial, host_chips, true)).text);
	if (n_nodes % n_slices == 0 && n_chips <= UINT32_MAX &&
	    tpu_shape_of_chips(trial->kind->generation, n_chips, shape) &&
	    count_slices(trial, *shape, 1))
		return TPU_OK;
	for (int above = 0; above <= 1; above++) {
		uint32_t n_hosts;

		*shape = nearest_fit(trial, n_chips + (above && n_nodes % n_slices), above);
		n_hosts = tpu_shape_hosts(*shape, host_chips) * n_slices;
		if (shape->n_axes && n_hosts == n_nodes) {
			tpu_text_clear(&nearest);
			return TPU_OK;
		}
		if (shape->n_axes)
			tpu_text_printf(&nearest, "%s--nodes=%u (%s)",
					nearest.length ? " or " : "; use ", n_hosts,
					tpu_shape_name(*shape).text);
	}
	tpu_error_set(err, TPU_NEVER_FITS, "--nodes=%u is no %s slice in partition %s%s", n_nodes,
		      trial->kind->generation->name, trial->submission->partition,
		      tpu_text_peek(&nearest));
	tpu_text_clear(&nearest);
	return TPU_NEVER_FITS;
}

/* --nodes=16-32. A count of tasks fits only one size, and a range of slices takes up the range. */
static bool range_of_node_counts(const struct trial *trial, struct tpu_request *request)
{
	struct tpu_counts counts = trial->submission->counts;
	uint64_t host_chips = trial->kind->chips_per_host;
	uint32_t n_slices = request->min_slices;
	struct tpu_shape least, most;

	if (!counts.min_nodes || counts.max_nodes <= counts.min_nodes || counts.n_tasks ||
	    request->max_slices > n_slices)
		return false;
	least = nearest_fit(trial, (counts.min_nodes + n_slices - 1) / n_slices * host_chips, true);
	most = nearest_fit(trial, counts.max_nodes / n_slices * host_chips, false);
	if (!least.n_axes || !most.n_axes || tpu_shape_chips(least) > tpu_shape_chips(most))
		return false;
	tpu_request_set_range(request, least, most);
	return true;
}

static enum tpu_status refuse_shape(const struct trial *trial, struct tpu_error *err)
{
	const struct tpu_submission *submission = trial->submission;
	struct tpu_shape shape = trial->query.shape;
	uint32_t n_hosts = tpu_shape_hosts(shape, trial->kind->chips_per_host);
	struct tpu_shape nearest = nearest_fit(trial, tpu_shape_chips(shape), false);
	const char *spares = submission->spare_cubes ? " beside its spare cubes" : "";

	if (!nearest.n_axes)
		nearest = nearest_fit(trial, tpu_shape_chips(shape), true);
	return tpu_fail(err, TPU_NEVER_FITS,
			"no %s pod in partition %s has room for %s (%u host%s)%s%s%s",
			trial->kind->generation->name, submission->partition,
			tpu_shape_name(shape).text, n_hosts, tpu_plural(n_hosts), spares,
			nearest.n_axes ? "; the nearest that fits is --tpu-topology=" : "",
			nearest.n_axes ? tpu_shape_name(nearest).text : "");
}

static enum tpu_status check_fit(struct trial *trial, struct tpu_error *err)
{
	const struct tpu_submission *submission = trial->submission;
	struct tpu_query query = trial->query;
	uint32_t n_slices = count_slices(trial, query.shape, query.min_slices);
	struct tpu_placement placement;

	if (!n_slices)
		return refuse_shape(trial, err);
	if (n_slices < query.min_slices)
		return tpu_fail(
			err, TPU_NEVER_FITS,
			"partition %s has room for %u slice%s of %s, not %u; use --tpu-slices=%u",
			submission->partition, n_slices, tpu_plural(n_slices),
			tpu_shape_name(query.shape).text, query.min_slices, n_slices);
	query.allowed = submission->allowed;
	if (tpu_place(trial->board, &query, &placement) != TPU_OK)
		return tpu_fail(err, TPU_NEVER_FITS,
				"--exclude leaves too few whole cubes or aligned hosts for %s; "
				"exclude fewer hosts or ask for a smaller shape",
				tpu_shape_name(query.shape).text);
	query.required = submission->required;
	if (query.required && tpu_place(trial->board, &query, &placement) != TPU_OK)
		return tpu_fail(err, TPU_NEVER_FITS,
				"no %s slice holds all the hosts of --nodelist; name hosts that "
				"'tpuslice map' shows together, or drop --nodelist",
				tpu_shape_name(query.shape).text);
	return TPU_OK;
}

static enum tpu_status try_shape(struct trial *trial, const struct tpu_request *request,
				 struct tpu_shape shape, struct tpu_job_record *record,
				 struct tpu_error *err)
{
	enum tpu_status status;

	*record = (struct tpu_job_record){
		.request = *request,
		.chips_per_host = trial->kind->chips_per_host,
		.target = { shape, request->min_slices, request->max_slices },
	};
	status = tpu_reconcile_counts(record, trial->submission->counts, err);
	if (status != TPU_OK)
		return status;
	trial->query.shape = shape;
	trial->query.min_slices = record->request.min_slices = record->target.min_slices;
	trial->query.max_slices = record->request.max_slices = record->target.max_slices;
	return check_fit(trial, err);
}

/* Keeps those that could run. If none could, the refusal is that of the smallest. */
static enum tpu_status try_shapes(struct trial *trial, const struct tpu_request *request,
				  struct tpu_job_record *record, struct tpu_error *err)
{
	struct tpu_shapes asked = tpu_request_shapes(request);
	struct tpu_shapes kept = { 0 };

	if (asked.count > 1 && trial->submission->counts.n_tasks)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"with several shapes the number of tasks varies; use --ntasks-per-node "
			"instead of --ntasks");
	for (uint32_t i = 0; i < asked.count; i++) {
		uint32_t n_hosts = request->min_slices *
				   tpu_shape_hosts(asked.at[i], trial->kind->chips_per_host);
		uint32_t limit = trial->submission->max_nodes;
		struct tpu_job_record candidate;

		/* Slurm would hold the whole job back for that; the smallest is for it to judge. */
		if (limit && n_hosts > limit && i + 1 < asked.count)
			continue;
		if (try_shape(trial, request, asked.at[i], &candidate, err) != TPU_OK)
			continue;
		kept.at[kept.count++] = asked.at[i];
		*record = candidate;
	}
	if (!kept.count)
		return err->code;
	tpu_request_set_shapes(&record->request, &kept);
	return TPU_OK;
}

static enum tpu_status try_kind(struct trial *trial, struct tpu_job_record *record,
				struct tpu_error *err)
{
	struct tpu_request request = trial->submission->request;
	struct tpu_shape shape;
	enum tpu_status status;

	request.generation = trial->kind->generation;
	if (!request.min_slices)
		request.min_slices = request.max_slices = 1;
	trial->query = (struct tpu_query){
		.generation = request.generation,
		.chips_per_host = trial->kind->chips_per_host,
		.min_slices = request.min_slices,
		.allowed = trial->submission->hosts,
		.geometry_only = true,
	};
	status = tpu_request_shape(&request, &shape, err);
	if (status == TPU_OK && !shape.n_axes) {
		if (!range_of_node_counts(trial, &request))
			status = shape_of_node_count(trial, &request.topology, err);
		if (status == TPU_OK)
			status = tpu_request_shape(&request, &shape, err);
	}
	if (status != TPU_OK)
		return status;
	request.topology = shape;
	request.type_chips = 0;
	request.type_shape = (struct tpu_shape){ 0 };
	return try_shapes(trial, &request, record, err);
}

static enum tpu_status refuse_generation(const struct tpu_inventory *inventory,
					 const struct tpu_submission *submission,
					 struct tpu_error *err)
{
	const struct tpu_pod *kind = next_kind(inventory, submission->hosts, NULL);

	if (!kind || !submission->request.generation)
		return tpu_fail(err, TPU_NEVER_FITS,
				"partition %s has no TPU hosts; name one that has with --partition",
				submission->partition);
	return tpu_fail(err, TPU_NEVER_FITS,
			"partition %s has no %s; use --tpu-type=%s or another partition",
			submission->partition, submission->request.generation->name,
			kind->generation->name);
}

enum tpu_status tpu_admit(struct tpu_board *board, const struct tpu_submission *submission,
			  struct tpu_job_record *record, struct tpu_error *err)
{
	const struct tpu_generation *wanted = submission->request.generation;
	struct trial trial = { .board = board, .submission = submission };
	const struct tpu_generation *admitted = NULL;
	int best_refusal = 0;

	while ((trial.kind = next_kind(board->inventory, submission->hosts, trial.kind))) {
		const struct tpu_generation *generation = trial.kind->generation;
		struct tpu_job_record candidate;
		struct tpu_error refusal;
		int relevance;

		if ((wanted && generation != wanted) || generation == admitted)
			continue;
		if (try_kind(&trial, &candidate, &refusal) == TPU_OK) {
			if (admitted)
				return tpu_fail(
					err, TPU_BAD_INPUT,
					"both %s and %s in partition %s can serve this request; "
					"choose one with --tpu-type=%s",
					admitted->name, generation->name, submission->partition,
					admitted->name);
			admitted = generation;
			*record = candidate;
			continue;
		}
		/* A 2D generation's complaint about a 3D shape would only mislead. */
		relevance = 1 + (generation->n_axes == submission->request.topology.n_axes);
		if (relevance > best_refusal) {
			best_refusal = relevance;
			*err = refusal;
		}
	}
	if (admitted)
		return TPU_OK;
	return best_refusal ? err->code : refuse_generation(board->inventory, submission, err);
}
