#!/bin/sh
# Epilog: waits until this host's TPU chips are free, and puts away libtpu's lock file and logs.
exec "${0%/*}/bin/epilog-node"
