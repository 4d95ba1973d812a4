# The release that tests/cluster/test_upgrade.py upgrades from, built for this build's Slurm.

RELEASED_COMMIT := 35d7acf
RELEASED_ARCHIVE := build/released-$(RELEASED_COMMIT).tar
RELEASED := $(BUILD)/released
RELEASED_FOR_THIS_SLURM := $(filter 22.05.% 24.11.% 26.05.%,$(SLURM_VERSION))

.PHONY: released test-upgrade samples

$(RELEASED_ARCHIVE):
	$(call step,GIT,$@) git --git-dir=.git archive --output=$@ $(RELEASED_COMMIT) || { \
		echo "The upgrade test needs commit $(RELEASED_COMMIT). Run \`git fetch --unshallow\`," \
			"or copy $@ from a full clone." >&2; exit 1; }

$(RELEASED)/.$(RELEASED_COMMIT): $(RELEASED_ARCHIVE)
	@rm -rf $(@D)
	$(call step,TAR,$<) tar --extract --file=$< --directory=$(@D) --no-same-owner && touch $@

# Unoptimised, since compiling takes longer than the test.
released: $(RELEASED)/.$(RELEASED_COMMIT) slurm-source
	@$(MAKE) $(REMAKE_FLAGS) -C $(RELEASED) all BUILD=build CFLAGS=-O0 WERROR= \
		SLURM_PREFIX=$(SLURM_PREFIX) SLURM_SRC=$(abspath $(SLURM_SRC))

test-upgrade:
	@$(SETUP) test
	@$(MAKE) $(REMAKE_FLAGS) all released
	$(PYTEST) tests/cluster/test_upgrade.py

samples: test-programs
	$(BENCHMARK) tests/upgrade/record_samples.py $(ARGS)

# A source archive has no history, and the release builds for fewer releases of Slurm. The test is
# then skipped, and pytest's summary says why.
test-cluster: $(if $(and $(RELEASED_FOR_THIS_SLURM),$(wildcard .git $(RELEASED_ARCHIVE))),released)
test-debian13: $(RELEASED_ARCHIVE)
