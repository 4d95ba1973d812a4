# Programs through which tests and benchmarks talk to slurmctld.

SUBMITTER = $(BUILD)/tests/submitter

$(SUBMITTER): $(BUILD)/obj/tests/slurm/submitter.o
	$(LINK) $(SLURM_LIBS)

test-programs: $(SUBMITTER)
