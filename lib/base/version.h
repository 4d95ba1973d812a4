/* The release of tpuslice. The build and the packages read it from here. */
#pragma once

#define TPU_VERSION "0.1.0"
