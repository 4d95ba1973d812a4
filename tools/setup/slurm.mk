# Decides which Slurm the build is for, and gets its source if it came from Debian's packages.

# Slurm's interface for select plugins changes with every release: see select_tpuslice/slurm/.
SLURM_RELEASES := 22.05 23.11 24.11 25.05 25.11 26.05

# The compiler's own order.
SLURM_PREFIX ?= $(if $(wildcard /usr/local/include/slurm/slurm.h),/usr/local,/usr)
override SLURM_PREFIX := $(abspath $(SLURM_PREFIX))

SLURM_VERSION := $(shell \
	sed -n 's/^.define SLURM_VERSION_NUMBER 0x\(..\)\(..\)\(..\)/0x\1 0x\2 0x\3/p' \
		$(SLURM_PREFIX)/include/slurm/slurm_version.h 2>/dev/null | xargs -r printf '%d.%02d.%d')

ifeq ($(SLURM_PREFIX),/usr)
SLURM_LIBS := -lslurm
SLURM_DEB_VERSION := $(shell dpkg-query -W -f '$${Version}' libslurm-dev 2>/dev/null)
else
SLURM_LIBDIR := $(dir $(firstword $(wildcard $(SLURM_PREFIX)/lib*/libslurm.so)))
SLURM_CPPFLAGS := -isystem $(SLURM_PREFIX)/include
SLURM_LIBS := -L$(SLURM_LIBDIR) -Xlinker -rpath=$(SLURM_LIBDIR) -lslurm
endif

# Kept beside all builds, and by `make clean`.
FETCHED_SLURM_SRC := build/slurm-source/$(subst :,_,$(SLURM_DEB_VERSION))
SLURM_SRC ?= $(if $(SLURM_DEB_VERSION),$(FETCHED_SLURM_SRC))

$(FETCHED_SLURM_SRC)/config.h:
	@tools/setup/slurm-source.sh $(@D)

.PHONY: slurm-headers slurm-source
slurm-headers:
	$(if $(SLURM_VERSION),,$(error No Slurm headers are in $(SLURM_PREFIX)/include. \
		Run `make setup`, or set SLURM_PREFIX to where Slurm is installed))
	$(if $(filter $(SLURM_RELEASES:=.%),$(SLURM_VERSION)),,$(if $(filter 1,$(UNTESTED_SLURM)), \
		$(warning Slurm $(SLURM_VERSION) is untested: run `make test` before you install this build), \
		$(error The Slurm in $(SLURM_PREFIX) is $(SLURM_VERSION), but tpuslice builds only for these \
		releases: $(SLURM_RELEASES). To try it all the same, add UNTESTED_SLURM=1)))

slurm-source: slurm-headers $(filter $(FETCHED_SLURM_SRC)/config.h,$(SLURM_SRC)/config.h)
	$(if $(SLURM_SRC),,$(error The Slurm in $(SLURM_PREFIX) is not from Debian's packages. \
		Set SLURM_SRC to the source tree that it was configured in))
	@test -f $(SLURM_SRC)/config.h || { \
		echo "SLURM_SRC=$(SLURM_SRC) has no config.h. Run its ./configure first." >&2; exit 1; }
	@version=$$(sed -n 's/^[[:space:]]*Version:[[:space:]]*\([0-9.]*\).*/\1/p' $(SLURM_SRC)/META); \
	test "$$version" = $(SLURM_VERSION) || { \
		echo "SLURM_SRC=$(SLURM_SRC) is Slurm $$version, but $(SLURM_PREFIX) has" \
			"$(SLURM_VERSION). They must be the same." >&2; exit 1; }
