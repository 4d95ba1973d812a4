#!/bin/sh
# Epilog: waits until this host's TPU chips are free, and clears libtpu's lock file.
exec "${0%/*}/tpuslice-node" epilog
