# The plugins are thin shims. Their shared state and logic are in a private library that only
# slurmctld opens, because older Slurm loads every select plugin into every one of its programs.

CONTROLLER = $(PLUGINS)/libtpuslice_controller.so
SLURM_INTERNAL_CPPFLAGS = -isystem $(SLURM_SRC) -isystem $(SLURM_SRC)/slurm
shim = $(patsubst %,$(BUILD)/obj/select_tpuslice/%.o,$(1) plugin/loader)

$(BUILD)/obj/select_tpuslice/%: ALL_CPPFLAGS += $(SLURM_INTERNAL_CPPFLAGS)

all: $(CONTROLLER) $(PLUGINS)/select_tpuslice.so $(PLUGINS)/select_tpuslice_cons_tres.so \
	$(PLUGINS)/job_submit_tpuslice.so $(PLUGINS)/job_submit_tpuslice_size.so

CONS_TRES_OBJECT = $(BUILD)/obj/select_tpuslice/slurm/cons_tres.o
$(CONTROLLER): $(BUILD)/obj/select_tpuslice/plugin/controller.o $(filter-out $(CONS_TRES_OBJECT), \
		$(call objects,$(addprefix select_tpuslice/,attempt schedule slurm state submit))) \
		$(BUILD)/obj/select_tpuslice/timer.o \
		$(CORE) select_tpuslice/plugin/controller.map
	$(LINK_PLUGIN) $(CORE) $(CORE_LIBS) -Wl,-z,nodelete

all: $(PLUGINS)/tpuslice-config
$(PLUGINS)/tpuslice-config: $(call objects,tools/config) $(CORE)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS)

$(PLUGINS)/select_%.so: $(call shim,plugin/names/% plugin/select) $(CONS_TRES_OBJECT) \
		select_tpuslice/plugin/select.map
	$(LINK_PLUGIN) -ldl

$(PLUGINS)/job_submit_tpuslice.so: $(call shim,plugin/job_submit) select_tpuslice/plugin/job_submit.map
	$(LINK_PLUGIN) -ldl

$(PLUGINS)/job_submit_tpuslice_size.so: $(call shim,plugin/job_submit_size) \
		select_tpuslice/plugin/job_submit.map
	$(LINK_PLUGIN) -ldl
