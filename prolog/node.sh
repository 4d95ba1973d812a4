#!/bin/sh
# Prolog: checks that this host's TPU chips are there and free.
exec "${0%/*}/bin/prolog-node"
