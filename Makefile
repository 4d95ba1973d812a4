# `make help` lists the targets; docs/development.md explains them.

BUILD ?= build
CFLAGS ?= -O2 -g

.PHONY: all help clean distclean FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all:
	@echo "Built tpuslice $(VERSION) in $(BUILD)/ for Slurm $(SLURM_VERSION)" \
		"in $(SLURM_PREFIX), with the source in $(SLURM_SRC)"

VERSION := $(shell sed -n 's/^.define TPU_VERSION "\(.*\)"/\1/p' lib/base/version.h)

include tools/setup/slurm.mk

ALL_CPPFLAGS = -I. -D_GNU_SOURCE $(SLURM_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC -pthread -Wall -Wextra $(if $(WERROR),-Werror) $(CFLAGS)
CORE_LIBS = -ljson-c -lcurl -lhwloc -larchive -lelf -lm

# $(call step,VERB,WHAT) opens a command that makes a file. V=1 shows the command instead.
step = @mkdir -p $(@D) && $(if $(V),set -x,printf '  %-5s %s\n' $(1) $(2)) &&

LINK = $(call step,LINK,$@) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o %.a,$^)
LINK_PLUGIN = $(LINK) -shared -Wl,--version-script=$(filter %.map,$^)

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))

CORE = $(BUILD)/obj/libtpuslice.a
PLUGINS = $(BUILD)/lib/slurm
SCRIPTS = $(BUILD)/libexec/tpuslice
SHARE = $(BUILD)/share/tpuslice

# Rewritten, so that everything is rebuilt, when Slurm is upgraded or the flags change.
SETTINGS = $(BUILD)/obj/settings
SETTINGS_TEXT := $(SLURM_PREFIX) $(SLURM_VERSION) $(SLURM_DEB_VERSION) $(ALL_CPPFLAGS) $(ALL_CFLAGS)
$(SETTINGS): FORCE | slurm-headers
	@mkdir -p $(@D)
	@echo '$(SETTINGS_TEXT)' | cmp -s - $@ || echo '$(SETTINGS_TEXT)' >$@

$(BUILD)/obj/%.o: %.c $(SETTINGS)
	$(call step,CC,$<) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(CORE): $(call objects,lib)
	$(call step,AR,$@) rm -f $@ && $(AR) rcs $@ $^

# The subcommands as an archive, so that unit tests and fuzzers can link their parts.
COMMANDS = $(BUILD)/obj/libcommands.a
MAIN_OBJECT = $(BUILD)/obj/tools/tpuslice/main.o
$(COMMANDS): $(filter-out $(MAIN_OBJECT),$(call objects,tools/tpuslice))
	$(call step,AR,$@) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/obj/tools/tpuslice/selftest/probe.o: tools/tpuslice/selftest/probe.py
$(BUILD)/obj/tools/tpuslice/setup/steps.o: tools/tpuslice/setup/apply.sh

all: $(BUILD)/bin/tpuslice
$(BUILD)/bin/tpuslice: $(MAIN_OBJECT) $(COMMANDS) $(CORE)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS)

# Plugins take Slurm's symbols from the program that loads them. This one stays loaded: its thread
# in slurmstepd is never joined.
all: $(PLUGINS)/spank_tpu.so
$(PLUGINS)/spank_tpu.so: $(call objects,spank_tpu) $(CORE) spank_tpu/exports.map
	$(LINK_PLUGIN) -Wl,-z,nodelete $(CORE_LIBS)

all: $(PLUGINS)/tpuslice-watchdog
$(BUILD)/obj/tools/watchdog/%: ALL_CPPFLAGS += -DTPU_SLURM_PREFIX='"$(SLURM_PREFIX)"'
$(PLUGINS)/tpuslice-watchdog: $(call objects,tools/watchdog) $(CORE)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS)

$(call objects,select_tpuslice): | slurm-source
include select_tpuslice/rules.mk

# What slurm.conf names is a short script, which runs the program of the same name in bin/.
define script
all: $(SCRIPTS)/$(1) $(SCRIPTS)/bin/$(1)
$(SCRIPTS)/$(1): $(2).sh
	@install -D -m 755 $$< $$@
$(SCRIPTS)/bin/$(1): $(BUILD)/obj/$(2).o $(CORE)
	$$(LINK) $$(CORE_LIBS) $$(SLURM_LIBS)
endef
$(eval $(call script,prolog-controller,prolog/controller))
$(eval $(call script,epilog-controller,epilog/controller))
$(eval $(call script,prolog-node,prolog/node))
$(eval $(call script,epilog-node,epilog/node))
$(eval $(call script,health-check,prolog/health_check))

all: $(addprefix $(SHARE)/,$(shell find etc -type f))
$(SHARE)/etc/%: etc/%
	@mkdir -p $(@D) && cp $< $@ && chmod go+rX $@

include tools/setup/rules.mk
include tools/sandbox/rules.mk
include tools/demo/rules.mk
include tools/manual/rules.mk
include tests/rules.mk
include tests/fuzz/rules.mk
include tests/slurm/rules.mk
include tests/bench/scale/rules.mk
include tests/fabric/rules.mk
include tests/upgrade/rules.mk
include packaging/rules.mk

clean:
	rm -rf $(addprefix $(BUILD)/,bin fuzz lib libexec obj packages released sanitize share tests)

distclean:
	rm -rf $(BUILD) build

help:
	@echo 'make            build into build/; SLURM_PREFIX and SLURM_SRC choose another Slurm'
	@echo 'make setup      install the Debian packages that the build needs'
	@echo 'make demo       set up, build, and run jobs on a private cluster of emulated TPUs'
	@echo 'make test       set up, build, and run the unit and cluster tests'
	@echo 'make test-all   the same, and the tests that need conda-forge'
	@echo 'make smoke      a short subset of the cluster tests'
	@echo 'make fuzz       run each libFuzzer target for FUZZ_SECONDS'
	@echo 'make lint       check format and code; `make format` mends the format'
	@echo 'make install    honours DESTDIR and prefix; also: uninstall, deb, rpm, dist'
	@echo 'make clean      `make distclean` also removes what was downloaded'

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
