#!/bin/sh
# EpilogSlurmctld: deforms a job's TPU slices, and requeues a job that a hardware fault crashed.
exec "${0%/*}/bin/epilog-controller"
