/* Finds out why the fabric refused or failed a slice, the same way for every back end. */
#pragma once

#include "lib/fabric/fabric.h"

/*
 * Takes the back end's failure in err and its suspects in blamed, and replaces both by what surveys
 * show, reading again until the judge is sure. With no host to blame the result is TPU_IO or
 * TPU_UNAVAILABLE: a fabric that fails must not drain nodes.
 */
enum tpu_status tpu_blame(struct tpu_fabric *fabric, const struct tpu_inventory *inventory,
			  const struct tpu_slice *slices, size_t n_slices, uint16_t *blamed,
			  struct tpu_error *err);
