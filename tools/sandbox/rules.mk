# tpuslice-sandbox: a launcher, its Python package, and the example files that it configures Slurm with.

SANDBOX_MODULES := $(shell find tools/sandbox/tpuslice_sandbox -name '*.py')

all: $(BUILD)/bin/tpuslice-sandbox
all: $(SANDBOX_MODULES:tools/sandbox/%=$(SHARE)/%)

$(BUILD)/bin/tpuslice-sandbox: tools/sandbox/tpuslice-sandbox.in
	@mkdir -p $(@D)
	sed 's|@SLURM_PREFIX@|$(abspath $(or $(SLURM_PREFIX),/usr))|' $< >$@
	@chmod 755 $@

$(SHARE)/tpuslice_sandbox/%: tools/sandbox/tpuslice_sandbox/%
	@install -D -m 644 $< $@
