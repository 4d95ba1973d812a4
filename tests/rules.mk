# The tests and the linters. docs/development.md describes the targets.

UNITS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

# Cluster tests mostly wait, so there are more workers than a small machine has cores.
TEST_WORKERS ?= 4
PYTHON ?= /usr/bin/python3
TEST_ENV = TPUSLICE_BUILD=$(BUILD) TPUSLICE_CONDA=$(CONDA_TEST) PYTHONDONTWRITEBYTECODE=1
PYTEST = $(TEST_ENV) $(PYTHON) -m pytest -n $(TEST_WORKERS) --durations=10 $(PYTEST_FLAGS)
BENCHMARK = $(TEST_ENV) PYTHONPATH=tools/sandbox:tests/cluster $(PYTHON)

.PHONY: test test-all test-conda test-unit test-sanitize test-cluster smoke bench-startup
.PHONY: test-programs test-packages test-installed test-debian13

test:
	@$(SETUP) test suite $(SLURM_GROUP:=-suite)
	@$(MAKE) $(REMAKE_FLAGS) test-programs $(UNITS)
	@$(MAKE) $(REMAKE_FLAGS) test-unit
	@$(MAKE) $(REMAKE_FLAGS) test-sanitize
	@$(MAKE) $(REMAKE_FLAGS) test-cluster

test-all: test
	@$(MAKE) $(REMAKE_FLAGS) test-controller-sanitize
	@$(MAKE) $(REMAKE_FLAGS) test-conda
	@$(MAKE) $(REMAKE_FLAGS) test-packages

smoke:
	@$(SETUP) test
	@$(MAKE) $(REMAKE_FLAGS) test-programs
	$(PYTEST) -m 'smoke and not conda'

# All that the cluster tests run. Other rules.mk add to it.
test-programs: all

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(COMMANDS) $(CORE)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS) $(shell pkg-config --libs check)

test-unit: $(UNITS)
	@echo "==> Unit tests in $(BUILD)/tests"
	@failed=0; for unit in $^; do $$unit || failed=1; done; exit $$failed

test-sanitize:
	@$(MAKE) $(REMAKE_FLAGS) test-unit BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)'

SANITIZED = $(BUILD)/sanitize/lib/slurm/libtpuslice_controller.so
SANITIZED_TESTS ?= $(patsubst %,tests/cluster/test_%.py,recovery recovery_warned refusals \
	reconfigure scheduling starvation unsaved)
.PHONY: test-controller-sanitize
test-controller-sanitize: test-programs
	@$(MAKE) $(REMAKE_FLAGS) $(SANITIZED) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)'
	@echo "==> Cluster tests with slurmctld under ASan and UBSan"
	CC='$(CC)' tests/sanitize-controller.sh $(BUILD) $(SANITIZED) $(SLURM_PREFIX)/sbin/slurmctld \
		env $(subst TPUSLICE_BUILD=$(BUILD),TPUSLICE_BUILD=$(BUILD)/sanitize/prefix,$(PYTEST)) \
		$(SANITIZED_TESTS)

build/tools/promtool:
	@tools/setup/promtool.sh $@

test-cluster: test-programs build/tools/promtool
	@echo "==> Cluster tests"
	$(PYTEST) -m 'not conda and not launchers and not packages and not installed'

test-conda: test-programs $(filter build/%,$(CONDA_TEST)/.installed $(dir $(CONDA_TEST))containers/.installed)
	@$(SETUP) test gke notebook
	@echo "==> Cluster tests that need conda-forge"
	$(PYTEST) -m conda

# In a network with only loopback: some launchers listen on every address that there is.
# getaddrinfo finds nothing there without a second address.
.PHONY: test-launchers
test-launchers: test-programs build/conda/launchers/.installed
	@$(SETUP) test launchers
	unshare --net $(if $(filter 0,$(shell id -u)),,--map-root-user) \
		sh -c 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec env "$$@"' \
		sh $(PYTEST) -m launchers

test-packages: slurm-source
	@$(SETUP) test deb lintian rpm
	@echo "==> Packages, built from a clone of the last commit"
	SLURM_SRC=$(abspath $(SLURM_SRC)) $(PYTEST) -m packages

# Of a tpuslice that is installed on this machine, in /usr.
test-installed:
	$(PYTEST) -m installed

.PHONY: test-backfill-plan
test-backfill-plan:
	@$(SETUP) test
	@$(MAKE) $(REMAKE_FLAGS) test-programs
	$(PYTEST) tests/cluster/test_backfill_plan.py

test-debian13: dist
	@tools/setup/install.sh chroot
	.ci/debian13.sh $(ARCHIVE) $(RELEASED_ARCHIVE)

.PHONY: bench-task-start
bench-task-start: all
	$(BENCHMARK) tests/bench/task_start.py

.PHONY: bench-elastic
bench-elastic: all $(filter build/%,$(CONDA_TEST)/.installed)
	$(BENCHMARK) tests/bench/elastic.py $(ARGS)

.PHONY: bench-goodput
bench-goodput: all released $(filter build/%,$(CONDA_TEST)/.installed)
	$(BENCHMARK) tests/bench/goodput.py $(ARGS)

.PHONY: bench-restarts
bench-restarts: all
	$(BENCHMARK) tests/bench/restarts.py $(ARGS)

.PHONY: bench-warm
bench-warm: all
	$(BENCHMARK) tests/bench/warm.py $(ARGS)

.PHONY: chaos
chaos: all
	$(BENCHMARK) -m chaos $(ARGS)

.PHONY: chaos-report bench-report
chaos-report: all
	$(BENCHMARK) -m chaos --sacct --jobs=150 --faults=40 --cubes=2 $(ARGS)

bench-report: $(BUILD)/bin/tpuslice
	@$(SETUP) bench
	$(BENCHMARK) tests/bench/report.py $(ARGS)

bench-startup: all
	$(BENCHMARK) tests/bench/startup.py

.PHONY: bench-simulate
bench-simulate: $(BUILD)/bin/tpuslice
	$(BENCHMARK) tests/bench/simulate.py $(ARGS)

.PHONY: bench-recovery
bench-recovery: all
	$(BENCHMARK) tests/bench/recovery.py $(ARGS)

SOURCE_DIRS := .ci docs epilog etc lib packaging prolog select_tpuslice spank_tpu tests tools
files = $(sort $(shell find $(SOURCE_DIRS) -type f \( $(1) \)))
C_FILES = $(call files,-name '*.[ch]')
SHELL_FILES = $(shell grep -rlE -m1 '^.!/(bin/|usr/bin/env )(ba)?sh$$' --exclude='*.md' \
	--exclude='*.py' --exclude='*.[ch]' $(SOURCE_DIRS))
TYPED_PYTHON = tools/sandbox/tpuslice_sandbox tests/cluster/harness tests/cluster/chaos \
	etc/fabric-program.py $(wildcard docs/examples/*.py docs/examples/*/*.py tests/bench/*.py tests/upgrade/*.py)
RUFF ?= $(CONDA_LINT)/bin/ruff
NEEDS_RUFF = $(if $(filter build/%,$(RUFF)),$(CONDA_LINT)/.installed)

.PHONY: lint lint-format lint-tidy lint-shell lint-python format

lint:
	@$(SETUP) test lint
	@$(MAKE) $(REMAKE_FLAGS) --keep-going lint-format lint-shell lint-python lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-tidy: $(patsubst %.c,$(BUILD)/obj/%.tidy,$(filter %.c,$(C_FILES)))

# The object stands for the headers: it is rebuilt when one of them changes.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	$(call step,TIDY,$<) clang-tidy --quiet $< -- $(ALL_CPPFLAGS) -std=c11 2>/dev/null && touch $@

lint-shell:
	@shellcheck --external-sources $(SHELL_FILES)

lint-python: $(NEEDS_RUFF)
	@$(RUFF) format --check --no-cache .
	@$(RUFF) check --no-cache .
	@$(PYTHON) -m mypy --cache-dir=$(BUILD)/mypy $(TYPED_PYTHON)

format: $(NEEDS_RUFF)
	clang-format -i $(C_FILES)
	$(RUFF) format --no-cache .
