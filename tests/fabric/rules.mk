# The program through which tests and benchmarks call lib/fabric.

FABRIC_DRIVER = $(BUILD)/tests/fabric-driver

$(FABRIC_DRIVER): $(call objects,tests/fabric) $(CORE)
	$(LINK) $(CORE_LIBS) $(SLURM_LIBS)

test-programs: $(FABRIC_DRIVER)

.PHONY: bench-fabric
bench-fabric: all $(FABRIC_DRIVER)
	$(BENCHMARK) tests/bench/fabric.py
