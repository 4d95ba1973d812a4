#!/bin/sh
# PrologSlurmctld: forms a job's TPU slices before it starts.

# No exec: Slurm takes death by a signal for success.
"${0%/*}/../../bin/tpuslice" prolog-controller
status=$?

# A crash, or a broken installation, fails only jobs that have slices.
if [ "$status" -gt 1 ] && [ -z "${SPANK_TPUSLICE_GRANTED-}" ]; then
	exit 0
fi
exit $((status != 0))
