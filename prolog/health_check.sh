#!/bin/sh
# HealthCheckProgram: drains this host while its TPU chips cannot be used.
exec "${0%/*}/bin/health-check"
