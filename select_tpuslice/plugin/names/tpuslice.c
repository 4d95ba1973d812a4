/* SelectType=select/tpuslice. */
#include "select_tpuslice/slurm/slurm.h"

const char plugin_type[] = "select/tpuslice";
const uint32_t plugin_id = TPU_SELECT_PLUGIN_ID(0);
