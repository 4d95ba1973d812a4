#!/bin/bash
# spy.sh JOB ARGUMENT...: runs py-spy on each Python task of a running job, on every host.
# HOST and PID in an argument stand for the task's.
set -u

if [ "${1-}" != --on-host ]; then
	read -r job hosts < <(squeue --noheader --format='%A %D' --jobs="${1:?usage: spy.sh JOB dump}") || exit
	exec srun --jobid="$job" --overlap --nodes="$hosts" --ntasks="$hosts" --tpu-framework=none \
		"$(realpath "$0")" --on-host "${@:2}"
fi

has() { grep -qsxz "$2" "/proc/$1/environ"; }

shift
for pid in $(pgrep -u "$(id -u)" '^python'); do
	if has "$pid" "SLURM_JOB_ID=$SLURM_JOB_ID" && has "$pid" "SLURMD_NODENAME=$SLURMD_NODENAME"; then
		arguments=("${@//HOST/$SLURMD_NODENAME}")
		py-spy "${arguments[@]//PID/$pid}" --pid "$pid" 2>&1 | sed "s/^/$SLURMD_NODENAME: /" &
	fi
done
wait
