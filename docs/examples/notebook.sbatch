#!/bin/bash
#SBATCH --job-name=notebook
#SBATCH --tpu-topology=2x2x1
#SBATCH --time=8:00:00
#
# A Jupyter server whose kernels have the chips of one host. It listens on loopback only.
# Arguments go to Jupyter.
set -eu

port=${NOTEBOOK_PORT:-8888}
link=$PWD/notebook-$SLURM_JOB_ID.url

# The token is kept out of command lines and out of the job's output, which others may read.
JUPYTER_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
export JUPYTER_TOKEN
trap 'rm -f "$link"' EXIT
(umask 077 && echo "http://127.0.0.1:$port/?token=$JUPYTER_TOKEN" >"$link")

echo "Run: ssh -N -L $port:127.0.0.1:$port $SLURMD_NODENAME"
echo "Then open the address in $link"
srun --nodes=1 --ntasks=1 jupyter-server --no-browser --ip=127.0.0.1 --port="$port" \
	--ServerApp.port_retries=0 "$@"
