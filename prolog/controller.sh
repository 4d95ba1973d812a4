#!/bin/sh
# PrologSlurmctld: forms a job's TPU slices before it starts.

# No exec: Slurm takes death by a signal for success.
"${0%/*}/bin/prolog-controller"
exit $(($? != 0))
