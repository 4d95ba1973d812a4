#!/bin/bash
# Stands in for a training job: says where its tasks run, then keeps them busy until told to finish.
set -euo pipefail

echo "slice $TPUSLICE_NAME: $TPU_TOPOLOGY chips on $SLURM_JOB_NUM_NODES hosts"
# shellcheck disable=SC2016
srun sh -c 'echo "worker $TPU_WORKER_ID on $SLURMD_NODENAME: $TPU_ACCELERATOR_TYPE," \
	"host bounds $TPU_HOST_BOUNDS, wrap $TPU_TOPOLOGY_WRAP"' |
	sort --numeric-sort --key=2 | sed -n '1,2p; $ { 1,2!p }; 3 { $!s/.*/.../p }'
echo "all tasks are up"

until [[ -e finished ]]; do
	sleep 0.5
done
