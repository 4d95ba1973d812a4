# Installing what the other targets need.

# "slurm" if Slurm is Debian's, or is yet to be installed.
SLURM_GROUP = $(if $(filter /usr,$(SLURM_PREFIX)),$(if \
	$(SLURM_VERSION),$(if $(SLURM_DEB_VERSION),slurm),slurm))
SETUP = tools/setup/install.sh build sandbox $(SLURM_GROUP)

# Installing can change which Slurm there is, so the work after it is left to a new make.
REMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

CONDA_TEST ?= build/conda/test
CONDA_LINT ?= build/conda/lint

.PHONY: setup
setup:
	@$(SETUP)

build/conda/%/.installed: tools/setup/conda-%.txt
	@command -v micromamba >/dev/null || { \
		echo "This needs packages from conda-forge. Install micromamba first." >&2; exit 1; }
	@echo "==> Installing from conda-forge into $(@D):" $$(sed '/^#/d' $<)
	@rm -rf $(@D)
	@micromamba create --quiet --yes --override-channels --channel conda-forge \
		--prefix $(abspath $(@D)) $$(sed '/^#/d' $<)
	@touch $@
