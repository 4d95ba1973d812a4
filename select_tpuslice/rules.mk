# The two plugins are thin shims. Their shared state and logic are in a private library that only
# slurmctld opens, because older Slurm loads every select plugin into every one of its programs.

CONTROLLER = $(PLUGINS)/libtpuslice_controller.so
SLURM_INTERNAL_CPPFLAGS = -isystem $(SLURM_SRC) -isystem $(SLURM_SRC)/slurm
shim = $(patsubst %,$(BUILD)/obj/select_tpuslice/%.o,$(1) loader)

$(BUILD)/obj/select_tpuslice/%: ALL_CPPFLAGS += $(SLURM_INTERNAL_CPPFLAGS)

all: $(CONTROLLER) $(PLUGINS)/select_tpuslice.so $(PLUGINS)/select_tpuslice_cons_tres.so \
	$(PLUGINS)/job_submit_tpuslice.so

$(CONTROLLER): $(call objects,select_tpuslice/controller) $(CORE) \
		$(patsubst %,$(BUILD)/obj/select_tpuslice/compat/%.o,slurmctld recovery) \
		select_tpuslice/controller/exports.map
	$(LINK_PLUGIN) $(CORE) $(CORE_LIBS) -Wl,-z,nodelete

$(PLUGINS)/select_%.so: $(call shim,names/% select compat/cons_tres) select_tpuslice/select.map
	$(LINK_PLUGIN) -ldl

$(PLUGINS)/job_submit_tpuslice.so: $(call shim,job_submit) select_tpuslice/job_submit.map
	$(LINK_PLUGIN) -ldl
