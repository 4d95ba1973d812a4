# `make bench`: a real slurmctld at pod scale. docs/performance.md has the method.

SCALE_OBJECTS = $(BUILD)/obj/tests/bench/scale
SCALE_PROGRAMS = $(BUILD)/tests/node-stub $(BUILD)/tests/select_timed_cons_tres.so $(SUBMITTER)
SLURM_FULL = $(firstword $(wildcard $(addprefix $(SLURM_PREFIX)/lib*/,slurm*/libslurmfull.so \
	*/slurm*/libslurmfull.so)))

$(SCALE_OBJECTS)/%: ALL_CPPFLAGS += $(SLURM_INTERNAL_CPPFLAGS)
$(call objects,tests/bench/scale): | slurm-source

$(BUILD)/tests/node-stub: $(SCALE_OBJECTS)/node_stub.o
	$(LINK) $(SLURM_FULL) -Wl,-rpath=$(dir $(SLURM_FULL)) -rdynamic

$(BUILD)/tests/select_timed_cons_tres.so: $(SCALE_OBJECTS)/timer.o select_tpuslice/plugin/select.map \
		$(BUILD)/obj/select_tpuslice/slurm/cons_tres.o
	$(LINK_PLUGIN)

.PHONY: bench bench-leak bench-memory bench-quota bench-status bench-watch
bench: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/scheduler.py $(ARGS)

.PHONY: bench-bending
bench-bending: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/bending.py $(ARGS)

bench-memory: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/memory.py $(ARGS)

bench-leak: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/leak.py $(ARGS)

bench-status: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/status.py $(ARGS)

bench-quota: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/quota.py $(ARGS)

bench-watch: all $(SCALE_PROGRAMS)
	$(BENCHMARK) tests/bench/watch.py $(ARGS)

test-programs: $(SCALE_PROGRAMS)
