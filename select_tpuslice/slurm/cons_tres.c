/* Programs linked with libslurm load this too, and have Slurm's functions only under a prefix. */
#include "config.h"
#include "src/common/slurm_xlator.h"

#include "select_tpuslice/slurm/cons_tres.h"

/* X(result, our name, cons_tres's name, parameters, arguments) */
#define WRAPPED(X)                                                                                 \
	X(int, tpu_cons_tres_node_init, node_init, (void), ())                                     \
	X(int, tpu_cons_tres_reconfigure, reconfigure, (void), ())                                 \
	X(int, tpu_cons_tres_nodeinfo_set_all, select_nodeinfo_set_all, (void), ())                \
	X(int, tpu_cons_tres_job_begin, job_begin, (job_record_t * a), (a))                        \
	X(int, tpu_cons_tres_job_ready, job_ready, (job_record_t * a), (a))                        \
	X(int, tpu_cons_tres_job_fini, job_fini, (job_record_t * a), (a))                          \
	X(int, tpu_cons_tres_nodeinfo_set, select_nodeinfo_set, (job_record_t * a), (a))

#define AS_IS(X, result, name, parameters, arguments)                                              \
	X(result, select_p_##name, name, parameters, arguments)

// clang-format off
#define IN_EVERY_RELEASE(X) \
	AS_IS(X, int, job_expand, (job_record_t *a, job_record_t *b), (a, b)) \
	AS_IS(X, int, job_resized, (job_record_t *a, node_record_t *b), (a, b)) \
	AS_IS(X, int, job_suspend, (job_record_t *a, bool b), (a, b)) \
	AS_IS(X, int, job_resume, (job_record_t *a, bool b), (a, b))

#define UNTIL_24_11(X) \
	X(int, tpu_cons_tres_state_save, state_save, (char *a), (a)) \
	AS_IS(X, int, state_restore, (char *a), (a)) \
	AS_IS(X, int, job_init, (list_t *a), (a)) \
	AS_IS(X, bitstr_t *, step_pick_nodes, (job_record_t *a, void *b, uint32_t c, bitstr_t **d), (a, b, c, d)) \
	AS_IS(X, int, step_start, (step_record_t *a), (a)) \
	AS_IS(X, int, step_finish, (step_record_t *a, bool b), (a, b)) \
	AS_IS(X, int, select_nodeinfo_pack, (void *a, buf_t *b, uint16_t c), (a, b, c)) \
	AS_IS(X, int, select_nodeinfo_unpack, (void **a, buf_t *b, uint16_t c), (a, b, c)) \
	AS_IS(X, void *, select_nodeinfo_alloc, (void), ()) \
	AS_IS(X, int, select_nodeinfo_free, (void *a), (a)) \
	AS_IS(X, int, select_nodeinfo_get, (void *a, enum select_nodedata_type b, enum node_states c, void *d), (a, b, c, d)) \
	AS_IS(X, void *, select_jobinfo_alloc, (void), ()) \
	AS_IS(X, int, select_jobinfo_free, (void *a), (a)) \
	AS_IS(X, int, select_jobinfo_set, (void *a, enum select_jobdata_type b, void *c), (a, b, c)) \
	AS_IS(X, int, select_jobinfo_get, (void *a, enum select_jobdata_type b, void *c), (a, b, c)) \
	AS_IS(X, void *, select_jobinfo_copy, (void *a), (a)) \
	AS_IS(X, int, select_jobinfo_pack, (void *a, buf_t *b, uint16_t c), (a, b, c)) \
	AS_IS(X, int, select_jobinfo_unpack, (void **a, buf_t *b, uint16_t c), (a, b, c)) \
	AS_IS(X, int, get_info_from_plugin, (enum select_plugindata_info a, job_record_t *b, void *c), (a, b, c))

#define ONLY_22_05(X) \
	AS_IS(X, int, job_signal, (job_record_t *a, int b), (a, b)) \
	AS_IS(X, char *, select_jobinfo_sprint, (void *a, char *b, size_t c, int d), (a, b, c, d)) \
	AS_IS(X, char *, select_jobinfo_xstrdup, (void *a, int b), (a, b)) \
	AS_IS(X, int, update_node_config, (int a), (a)) \
	X(bitstr_t *, tpu_cons_tres_resv_test, resv_test, (resv_desc_msg_t *a, uint32_t b, bitstr_t *c, bitstr_t **d), (a, b, c, d))
// clang-format on

#if TPU_SLURM_SINCE(26, 5)
#define OF_THIS_RELEASE(X) AS_IS(X, void, job_mem_reduce, (job_record_t * a), (a))
#elif TPU_SLURM_SINCE(25, 5)
#define OF_THIS_RELEASE(X)
#elif TPU_SLURM_SINCE(23, 11)
#define OF_THIS_RELEASE(X) UNTIL_24_11(X)
#else
#define OF_THIS_RELEASE(X) UNTIL_24_11(X) ONLY_22_05(X)
#endif

#define ENTRY_POINTS(X) WRAPPED(X) IN_EVERY_RELEASE(X) OF_THIS_RELEASE(X)

#if TPU_SLURM_SINCE(24, 11)
#define LAST_TEST_PARAMETERS resv_exc_t *reserved_resources, will_run_data_t *will_run
#define LAST_TEST_ARGUMENTS(test) (test)->reserved_resources, (test)->will_run
#elif TPU_SLURM_SINCE(23, 11)
#define LAST_TEST_PARAMETERS resv_exc_t *reserved_resources
#define LAST_TEST_ARGUMENTS(test) (test)->reserved_resources
#else
#define LAST_TEST_PARAMETERS bitstr_t *reserved_resources
#define LAST_TEST_ARGUMENTS(test) (test)->reserved_resources
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists. */
#define AS_MEMBER(result, ours, theirs, parameters, arguments) result(*theirs) parameters;
#define AS_SYMBOL(result, ours, theirs, parameters, arguments) "select_p_" #theirs,
#define AS_FUNCTION(result, ours, theirs, parameters, arguments)                                   \
	result ours parameters                                                                     \
	{                                                                                          \
		return cons_tres.theirs arguments;                                                 \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

static struct {
	int (*job_test)(job_record_t *, bitstr_t *, uint32_t, uint32_t, uint32_t, uint16_t,
			list_t *, list_t **, LAST_TEST_PARAMETERS);
	ENTRY_POINTS(AS_MEMBER)
} cons_tres;

static plugin_handle_t handle = PLUGIN_INVALID_HANDLE;

ENTRY_POINTS(AS_FUNCTION)

int tpu_cons_tres_load(const char *plugin)
{
	static const char *symbols[] = { "select_p_job_test", ENTRY_POINTS(AS_SYMBOL) };

	if (handle == PLUGIN_INVALID_HANDLE)
		handle = plugin_load_and_link(plugin, sizeof(symbols) / sizeof(*symbols), symbols,
					      (void **)&cons_tres);
	if (handle != PLUGIN_INVALID_HANDLE)
		return SLURM_SUCCESS;
	error("tpuslice: cannot load %s, which it wraps; is it in PluginDir?", plugin);
	return SLURM_ERROR;
}

void tpu_cons_tres_unload(void)
{
	if (handle != PLUGIN_INVALID_HANDLE)
		plugin_unload(handle);
	handle = PLUGIN_INVALID_HANDLE;
}

/* Later releases ask select_p_job_test, with a made-up job. */
#if !TPU_SLURM_SINCE(23, 11)
bitstr_t *select_p_resv_test(resv_desc_msg_t *request, uint32_t n_nodes, bitstr_t *offered,
			     bitstr_t **cores)
{
	if (!request->core_cnt)
		tpu_select_narrow_reservation(offered, n_nodes);
	return tpu_cons_tres_resv_test(request, n_nodes, offered, cores);
}
#endif

#if !TPU_SLURM_SINCE(25, 5)
int select_p_state_save(char *directory)
{
	tpu_select_saving();
	return tpu_cons_tres_state_save(directory);
}
#endif

static int ask_cons_tres(const struct tpu_job_test *test)
{
	return cons_tres.job_test(test->job, test->nodes, test->min_nodes, test->max_nodes,
				  test->wanted_nodes, test->mode, test->preemptable, test->victims,
				  LAST_TEST_ARGUMENTS(test));
}

int select_p_job_test(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes, uint32_t max_nodes,
		      uint32_t wanted_nodes, uint16_t mode, list_t *preemptable, list_t **victims,
		      LAST_TEST_PARAMETERS)
{
	struct tpu_job_test test = {
		.job = job,
		.nodes = nodes,
		.min_nodes = min_nodes,
		.max_nodes = max_nodes,
		.wanted_nodes = wanted_nodes,
		.mode = mode,
		.preemptable = preemptable,
		.victims = victims,
		.reserved_resources = reserved_resources,
		.ask_cons_tres = ask_cons_tres,
	};

#if TPU_SLURM_SINCE(24, 11)
	test.will_run = will_run;
	if (will_run) {
		test.not_before = will_run->start;
		test.not_after = will_run->end;
	}
#endif
	return tpu_select_job_test(&test);
}
