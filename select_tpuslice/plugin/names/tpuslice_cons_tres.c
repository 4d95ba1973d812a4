/* The same plugin for dynamic nodes, which Slurm allows only if SelectType contains "cons_tres". */
#include "select_tpuslice/slurm/slurm.h"

const char plugin_type[] = "select/tpuslice_cons_tres";
const uint32_t plugin_id = TPU_SELECT_PLUGIN_ID(1);
