# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target that starts from tests/fuzz/seeds/NAME/.

FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_CC ?= clang

.PHONY: fuzz run-fuzzers

fuzz:
	@$(SETUP) fuzz
	@$(MAKE) $(REMAKE_FLAGS) run-fuzzers BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link'

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(COMMANDS) $(CORE)
	$(LINK) -fsanitize=fuzzer $(CORE_LIBS) $(SLURM_LIBS)

# The corpus is kept, so each run goes on from the last.
run-fuzzers: $(addprefix $(BUILD)/fuzzers/,$(FUZZ_TARGETS))
	@for name in $(FUZZ_TARGETS); do \
		echo "==> Fuzzing $$name for $(FUZZ_SECONDS) s"; \
		mkdir -p $(BUILD)/corpus/$$name; \
		$(BUILD)/fuzzers/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
			-artifact_prefix=$(BUILD)/$$name- $(BUILD)/corpus/$$name \
			tests/fuzz/seeds/$$name 2>$(BUILD)/$$name.log || \
			{ tail -n 60 $(BUILD)/$$name.log; exit 1; }; \
		tail -n 1 $(BUILD)/$$name.log; \
	done
