# tpuslice-sandbox (a launcher and its Python package) and the fabric emulator.

SANDBOX_MODULES := $(shell find tools/sandbox/tpuslice_sandbox -name '*.py' -o -name '*.yaml')

all: $(BUILD)/bin/tpuslice-sandbox $(SANDBOX_MODULES:tools/sandbox/%=$(SHARE)/%)
all: $(BUILD)/bin/tpuslice-emulator

$(BUILD)/bin/tpuslice-sandbox: tools/sandbox/tpuslice-sandbox.in $(SETTINGS) lib/base/version.h
	$(call step,GEN,$@) sed 's|@SLURM_PREFIX@|$(SLURM_PREFIX)|; s|@VERSION@|$(VERSION)|' \
		$< >$@ && chmod 755 $@

$(SHARE)/tpuslice_sandbox/%: tools/sandbox/tpuslice_sandbox/%
	@install -D -m 644 $< $@

$(BUILD)/bin/tpuslice-emulator: $(call objects,tools/sandbox/emulator) $(CORE)
	$(LINK) $(CORE_LIBS) -lmicrohttpd

all: $(SCRIPTS)/sandbox-uptime.so
$(SCRIPTS)/sandbox-uptime.so: $(BUILD)/obj/tools/sandbox/uptime.o
	$(LINK) -shared
