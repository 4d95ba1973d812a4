#include "lib/policy/taskenv/taskenv.h"

#define FIRST_METRICS_PORT 8431

const char *const tpu_job_variables[] = {
	"TPU_TOPOLOGY",
	"TPUSLICE_NAME",
	"TPUSLICE_REQUESTED_TOPOLOGY",
	"TPUSLICE_REQUESTED_SLICES",
	"TPUSLICE_RESTART_REASON",
	NULL,
};

/* Not every layout sets these, and a stale one outranks or contradicts the rest. */
static const char *const per_process_names[] = {
	"TPU_VISIBLE_CHIPS",  "TPU_VISIBLE_DEVICES",   "TPU_CHIPS_PER_PROCESS_BOUNDS",
	"TPU_PROCESS_BOUNDS", "TPU_PROCESS_ADDRESSES", "TPU_PROCESS_PORT",
	"CLOUD_TPU_TASK_ID",  "MEGASCALE_PORT",
};

static const char *truth(bool value)
{
	return value ? "true" : "false";
}

/* How many blocks fit along each axis of shape; suffix is for a fourth axis. */
static void set_bounds(struct tpu_variables *variables, const char *name, struct tpu_shape shape,
		       struct tpu_shape block, const char *suffix)
{
	tpu_variables_set(variables, name, "%u,%u,%u%s", shape.axis[0] / block.axis[0],
			  shape.axis[1] / block.axis[1], shape.axis[2] / block.axis[2], suffix);
}

static bool wraps(const struct tpu_generation *generation, struct tpu_shape shape, size_t axis)
{
	if (shape.n_axes == 3)
		return shape.axis[0] >= TPU_CUBE_EDGE;
	return shape.axis[axis] * shape.axis[axis] == generation->max_chips;
}

static const char *worker_name(const struct tpu_position *position, size_t id)
{
	return position->workers.count == 1 ? "localhost" : position->workers.items[id];
}

static void add_identity(const struct tpu_request *request, const struct tpu_position *position,
			 struct tpu_variables *variables)
{
	struct tpu_text slices = { 0 };

	tpu_text_printf(&slices, "%u", request->min_slices);
	if (request->max_slices > request->min_slices)
		tpu_text_printf(&slices, "-%u", request->max_slices);
	tpu_variables_take(variables, "TPUSLICE_REQUESTED_SLICES", &slices);
	tpu_variables_set(variables, "TPUSLICE_REQUESTED_TOPOLOGY", "%s",
			  tpu_shape_name(request->topology).text);
	tpu_variables_set(variables, "TPUSLICE_NAME", "%s", position->slice->name.text);
	tpu_variables_set(variables, "TPU_TOPOLOGY", "%s", tpu_shape_name(position->shape).text);
}

static void add_geometry(const struct tpu_generation *generation,
			 const struct tpu_position *position, struct tpu_variables *variables)
{
	/* The runtime's older names are still in use beside the newer. */
	static const struct {
		const char *chips, *hosts, *wrap, *twist;
	} names[] = {
		{ "TPU_CHIPS_PER_HOST_BOUNDS", "TPU_HOST_BOUNDS", "TPU_TOPOLOGY_WRAP",
		  "TPU_TOPOLOGY_ALT" },
		{ "CHIPS_PER_HOST_BOUNDS", "HOST_BOUNDS", "WRAP", "ALT" },
	};
	struct tpu_shape host = tpu_chip_block(position->host_chips);
	struct tpu_shape shape = position->shape;

	for (size_t i = 0; i < TPU_COUNT(names); i++) {
		set_bounds(variables, names[i].chips, host, tpu_chip_block(1), "");
		set_bounds(variables, names[i].hosts, shape, host, "");
		tpu_variables_set(
			variables, names[i].wrap, "%s,%s,%s", truth(wraps(generation, shape, 0)),
			truth(wraps(generation, shape, 1)), truth(wraps(generation, shape, 2)));
		tpu_variables_set(variables, names[i].twist, "%s",
				  truth(position->slice->twisted && !position->alone));
	}
	tpu_variables_set(variables, "TPU_ACCELERATOR_TYPE", "%s",
			  tpu_accelerator_type(generation, shape).text);
	if (generation->ici_resiliency && wraps(generation, shape, 0))
		tpu_variables_default(variables, "ENABLE_ICI_RESILIENCY", "true");
}

static void add_workers(const struct tpu_position *position, struct tpu_variables *variables)
{
	struct tpu_text list = { 0 };

	for (size_t id = 0; id < position->workers.count; id++)
		tpu_text_printf(&list, "%s%s", id ? "," : "", worker_name(position, id));
	tpu_variables_take(variables, "TPU_WORKER_HOSTNAMES", &list);
	tpu_variables_set(variables, "TPU_WORKER_ID", "%u", position->worker_id);
	tpu_variables_set(variables, "TPU_NAME", "%s", position->slice->name.text);
	tpu_variables_set(variables, "TPU_SKIP_MDS_QUERY", "true");
}

/* One port for each chip, as on GKE, or for each task where there are more of those. */
static void add_metrics_ports(const struct tpu_position *position, struct tpu_variables *variables)
{
	struct tpu_text list = { 0 };

	for (uint32_t i = 0; i < position->host_chips || i < position->n_local; i++)
		tpu_text_printf(&list, "%s%u", i ? "," : "", FIRST_METRICS_PORT + i);
	tpu_variables_default(variables, "TPU_RUNTIME_METRICS_PORTS", tpu_text_peek(&list));
	tpu_text_clear(&list);
}

static void set_addresses(struct tpu_variables *variables, const char *name,
			  const struct tpu_position *position, uint32_t per_host,
			  uint32_t first_port)
{
	struct tpu_text list = { 0 };

	for (size_t i = 0; i < position->workers.count * per_host; i++)
		tpu_text_printf(&list, "%s%s:%zu", i ? "," : "",
				worker_name(position, i / per_host), first_port + i % per_host);
	tpu_variables_take(variables, name, &list);
}

static void add_process_addresses(const struct tpu_position *position,
				  struct tpu_variables *variables)
{
	set_addresses(variables, "TPU_PROCESS_ADDRESSES", position, position->n_local,
		      TPU_FIRST_PROCESS_PORT);
	tpu_variables_set(variables, "TPU_PROCESS_PORT", "%u",
			  TPU_FIRST_PROCESS_PORT + position->local_rank);
}

static void add_share_of_host(const struct tpu_position *position, struct tpu_variables *variables)
{
	struct tpu_chip_range chips = tpu_position_chips(position);
	struct tpu_shape block = tpu_chip_block(chips.count);
	bool by_chiplet = position->n_local > position->host_chips;
	struct tpu_text visible = { 0 };

	/* With a process for each chiplet, the runtime counts chiplets. */
	for (uint32_t i = 0; i < chips.count; i++)
		tpu_text_printf(&visible, "%s%u", i ? "," : "",
				by_chiplet ? position->local_rank : chips.first + i);
	tpu_variables_take(variables, "TPU_VISIBLE_CHIPS", &visible);
	set_bounds(variables, "TPU_CHIPS_PER_PROCESS_BOUNDS", block, tpu_chip_block(1), "");
	set_bounds(variables, "TPU_PROCESS_BOUNDS", position->shape, block, by_chiplet ? ",2" : "");
	tpu_variables_set(variables, "CLOUD_TPU_TASK_ID", "%u",
			  position->worker_id * position->n_local + position->local_rank);
}

/* JAX asks the metadata server for any of the first three that is not defined. */
static void add_multislice(const struct tpu_position *position, bool switched_on,
			   struct tpu_variables *variables)
{
	struct tpu_text coordinator = { 0 };

	if (switched_on) {
		tpu_text_printf(&coordinator, "%s", position->first_worker);
		if (position->n_local > 1)
			tpu_text_printf(&coordinator, ":%d", TPU_FIRST_MEGASCALE_PORT);
		tpu_variables_set(variables, "MEGASCALE_PORT", "%u",
				  TPU_FIRST_MEGASCALE_PORT + position->local_rank);
	}
	tpu_variables_take(variables, "MEGASCALE_COORDINATOR_ADDRESS", &coordinator);
	tpu_variables_set(variables, "MEGASCALE_NUM_SLICES", "%u", position->n_slices);
	tpu_variables_set(variables, "MEGASCALE_SLICE_ID", "%u", position->slice_id);
}

/* torchrun takes its options from these, so that it needs none. */
static void add_torchrun(const struct tpu_position *position, uint32_t n_devices,
			 struct tpu_variables *variables)
{
	tpu_variables_set(variables, "PET_NNODES", "%zu", position->workers.count);
	tpu_variables_set(variables, "PET_NODE_RANK", "%u", position->worker_id);
	tpu_variables_set(variables, "PET_NPROC_PER_NODE", "%u", n_devices);
	tpu_variables_default(variables, "PET_MASTER_ADDR", worker_name(position, 0));
	tpu_variables_default(variables, "PET_MASTER_PORT", TPU_TORCH_MASTER_PORT);
}

/* TorchTPU has a process for each device, and derives libtpu's variables for it from these. */
static void add_torch_tpu(const struct tpu_generation *generation,
			  const struct tpu_position *position, struct tpu_variables *variables)
{
	uint32_t n_devices = position->host_chips * generation->chiplets;

	set_bounds(variables, "TORCH_TPU_TOPOLOGY", position->shape, tpu_chip_block(1),
		   generation->chiplets > 1 ? ",2" : "");
	set_addresses(variables, "TORCH_TPU_SLICEBUILDER_ADDRESSES", position, n_devices,
		      TPU_FIRST_SLICEBUILDER_PORT);
	tpu_variables_set(variables, "WORLD_SIZE", "%zu", position->workers.count * n_devices);
	tpu_variables_set(variables, "LOCAL_WORLD_SIZE", "%u", n_devices);
	tpu_variables_set(variables, "NNODES", "%zu", position->workers.count);
	tpu_variables_set(variables, "NODE_RANK", "%u", position->worker_id);
	tpu_variables_default(variables, "MASTER_ADDR", worker_name(position, 0));
	tpu_variables_default(variables, "MASTER_PORT", TPU_TORCH_MASTER_PORT);
	if (position->n_local == 1)
		add_torchrun(position, n_devices, variables);
	if (position->n_local < n_devices) {
		tpu_variables_remove(variables, "RANK");
		tpu_variables_remove(variables, "LOCAL_RANK");
		return;
	}
	tpu_variables_set(variables, "RANK", "%u",
			  position->worker_id * n_devices + position->local_rank);
	tpu_variables_set(variables, "LOCAL_RANK", "%u", position->local_rank);
}

static enum tpu_status check_torch_layout(const struct tpu_request *request,
					  const struct tpu_position *position,
					  struct tpu_error *err)
{
	uint32_t n_devices = position->host_chips * request->generation->chiplets;
	bool is_alone = position->n_local == 1 && !position->uneven;

	if (request->framework == TPU_FRAMEWORK_TORCH_XLA && !is_alone)
		return tpu_fail(err, TPU_NEVER_FITS,
				"PyTorch/XLA takes one task on each host, and starts its other "
				"processes itself; use --ntasks-per-node=1 and torch_xla.launch()");
	if (request->framework != TPU_FRAMEWORK_TORCH_TPU)
		return TPU_OK;
	if (position->n_slices > 1)
		return tpu_fail(err, TPU_NEVER_FITS,
				"tpuslice sets TorchTPU up for one slice, and the step has %u; "
				"start a step on each with --nodes and --nodelist",
				position->n_slices);
	if (!is_alone && (position->uneven || position->n_local != n_devices))
		return tpu_fail(err, TPU_NEVER_FITS,
				"TorchTPU takes a process for each device; use "
				"--ntasks-per-node=%u, or --ntasks-per-node=1 with torchrun",
				n_devices);
	return TPU_OK;
}

static enum tpu_status check_layout(const struct tpu_request *request,
				    const struct tpu_position *position, struct tpu_error *err)
{
	static const char *const other_mend =
		"or --tpu-framework=none for a program that uses no TPU";
	static const char *const choices[] = {
		[1] = "1",
		[2] = "1 or 2",
		[4] = "1, 2 or 4",
		[8] = "1, 2, 4 or 8",
	};
	uint32_t most = request->framework == TPU_FRAMEWORK_PATHWAYS
				? 1
				: position->host_chips * request->generation->chiplets;

	if (most > TPU_HOST_PORTS)
		most = TPU_HOST_PORTS;
	if (check_torch_layout(request, position, err))
		return TPU_NEVER_FITS;
	if (position->uneven)
		return tpu_fail(err, TPU_NEVER_FITS,
				"the step's %u hosts do not all have the same number of tasks; use "
				"--ntasks-per-node=%s, %s",
				position->n_step_hosts, choices[most], other_mend);
	if (most % position->n_local)
		return tpu_fail(
			err, TPU_NEVER_FITS,
			"%u tasks cannot share a host's %u chip%s%s; use --ntasks-per-node=%s, %s",
			position->n_local, position->host_chips, tpu_plural(position->host_chips),
			request->framework == TPU_FRAMEWORK_PATHWAYS ? " under Pathways" : "",
			choices[most], other_mend);
	return TPU_OK;
}

static void add_runtime(const struct tpu_job_record *record, const struct tpu_position *position,
			struct tpu_variables *variables)
{
	const struct tpu_generation *generation = record->request.generation;
	enum tpu_framework framework = record->request.framework;
	bool shares_host = position->n_local > 1 || position->host_chips < record->chips_per_host;

	for (size_t i = 0; i < TPU_COUNT(per_process_names); i++)
		tpu_variables_remove(variables, per_process_names[i]);
	add_geometry(generation, position, variables);
	add_workers(position, variables);
	add_metrics_ports(position, variables);
	add_multislice(position, position->n_slices > 1 || framework == TPU_FRAMEWORK_PATHWAYS,
		       variables);
	if (framework == TPU_FRAMEWORK_TORCH_TPU) {
		add_torch_tpu(generation, position, variables);
		return;
	}
	if (shares_host)
		add_share_of_host(position, variables);
	/* On a whole host PyTorch/XLA spawns its own processes; a preset list breaks that. */
	if (shares_host || (generation->chiplets > 1 && framework != TPU_FRAMEWORK_TORCH_XLA))
		add_process_addresses(position, variables);
	if (framework == TPU_FRAMEWORK_TORCH_XLA)
		tpu_variables_default(variables, "PJRT_DEVICE", "TPU");
	if (framework == TPU_FRAMEWORK_PATHWAYS) {
		tpu_variables_default(variables, "MEGASCALE_GRPC_ENABLE_XOR_TRACER", "false");
		tpu_variables_default(variables, "XCLOUD_ENVIRONMENT", "GCP");
	}
}

enum tpu_status tpu_taskenv_build(const struct tpu_job_record *record,
				  const struct tpu_position *position,
				  struct tpu_variables *variables, struct tpu_error *err)
{
	add_identity(&record->request, position, variables);
	if (record->request.framework != TPU_FRAMEWORK_NONE) {
		if (check_layout(&record->request, position, err))
			return TPU_NEVER_FITS;
		add_runtime(record, position, variables);
	}
	if (variables->err.code)
		return tpu_fail(err, variables->err.code, "%s", variables->err.text);
	return TPU_OK;
}
