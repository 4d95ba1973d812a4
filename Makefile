BUILD ?= build
CFLAGS ?= -O2 -g

SLURM_CPPFLAGS := $(if $(SLURM_PREFIX),-isystem $(SLURM_PREFIX)/include)
SLURM_LIBS := $(if $(SLURM_PREFIX),-L$(SLURM_PREFIX)/lib -Xlinker -rpath=$(SLURM_PREFIX)/lib) -lslurm

ALL_CPPFLAGS = -I. -D_GNU_SOURCE $(SLURM_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC -pthread -Wall -Wextra $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o %.a,$^)
LINK_PLUGIN = $(LINK) -shared -Wl,--version-script=$(filter %.map,$^)
CORE_LIBS = -ljson-c -lcurl -lhwloc -lm

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))

CORE = $(BUILD)/obj/libtpuslice.a
PLUGINS = $(BUILD)/lib/slurm
SCRIPTS = $(BUILD)/libexec/tpuslice
SHARE = $(BUILD)/share/tpuslice
UNITS = $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

.PHONY: all test-unit clean
.SECONDARY:
all:

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(CORE): $(call objects,lib)
	rm -f $@ && $(AR) rcs $@ $^

all: $(if $(wildcard tools/tpuslice/main.c),$(BUILD)/bin/tpuslice)
$(BUILD)/bin/tpuslice: $(call objects,tools/tpuslice prolog epilog) $(CORE)
	@mkdir -p $(@D)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS)

all: $(if $(wildcard tools/sandbox/emulator/*.c),$(BUILD)/bin/tpuslice-emulator)
$(BUILD)/bin/tpuslice-emulator: $(call objects,tools/sandbox/emulator) $(CORE)
	@mkdir -p $(@D)
	$(LINK) $(CORE_LIBS) -lmicrohttpd

# Plugins take Slurm's symbols from the program that loads them.
all: $(if $(wildcard spank_tpu/exports.map),$(PLUGINS)/spank_tpu.so)
$(PLUGINS)/spank_tpu.so: $(call objects,spank_tpu) $(CORE) spank_tpu/exports.map
	@mkdir -p $(@D)
	$(LINK_PLUGIN) $(CORE_LIBS)

-include select_tpuslice/rules.mk
include tools/sandbox/rules.mk

all: $(addprefix $(SHARE)/,$(shell find etc -type f))
$(SHARE)/etc/%: etc/%
	@install -D -m 644 $< $@

define script
all: $(if $(wildcard $(2)),$(SCRIPTS)/$(1))
$(SCRIPTS)/$(1): $(2)
	install -D -m 755 $$< $$@
endef
$(eval $(call script,prolog-controller,prolog/controller.sh))
$(eval $(call script,epilog-controller,epilog/controller.sh))
$(eval $(call script,prolog-node,prolog/node.sh))
$(eval $(call script,epilog-node,epilog/node.sh))
$(eval $(call script,health-check,prolog/health-check.sh))

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS) $(shell pkg-config --libs check)

test-unit: $(UNITS)
	@for unit in $^; do $$unit || exit; done

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
