# Man pages. A template in docs/man takes its text from docs/ or from --help, so none can go stale.

MANUALS := $(patsubst docs/man/%.in,%,$(wildcard docs/man/*.in))
MANUAL_DIR = $(BUILD)/share/man
MANUAL_SCRIPTS := $(sort $(wildcard tools/manual/*.awk))

all: $(addprefix $(MANUAL_DIR)/,$(MANUALS))
$(MANUAL_DIR)/tpuslice.1: $(BUILD)/bin/tpuslice
$(MANUAL_DIR)/%: docs/man/%.in $(MANUAL_SCRIPTS) $(wildcard docs/*.md) lib/base/version.h
	$(call step,GEN,$@) LC_ALL=C awk -v version=$(VERSION) -v tpuslice=$(BUILD)/bin/tpuslice \
		$(MANUAL_SCRIPTS:%=-f %) $< >$@
