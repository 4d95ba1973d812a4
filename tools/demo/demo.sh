#!/bin/bash
# Usage: demo.sh BUILD
# Runs jobs on a private Slurm cluster with emulated TPUs, showing each command and its output.
set -euo pipefail

demo=$(dirname "$(realpath "$0")")
sandbox=$(realpath "$1")/bin/tpuslice-sandbox
top=$(mktemp -d -t tpuslice-demo.XXXXXX)

# shellcheck source=tools/demo/narrate.sh
. "$demo/narrate.sh"

finish() {
	local status=$?

	[[ ! -e $top/pod/sandbox.json ]] || "$sandbox" down "$top/pod"
	if ((status == 0)); then
		rm -rf "$top"
	else
		echo "The demo failed. Nothing is left running; the logs are in $top/pod/log." >&2
	fi
}
trap finish EXIT

cp "$demo"/*.sbatch "$top"
cd "$top"

say "A private cluster: real Slurm daemons, one slurmd for each host, and emulated TPUs."
PATH=${sandbox%/*}:$PATH
show tpuslice-sandbox up pod --cubes 10
unset "${!SBATCH_@}" "${!SRUN_@}" "${!SQUEUE_@}" "${!SLURM_@}"
# shellcheck source=/dev/null
show . pod/env

say "One job takes 8x8x8 chips: eight cubes, joined by optical switches. Smaller ones share a cube."
submit --job-name=train --tpu-topology=8x8x8 --tpu-fallback=auto job.sbatch
train=$job
small=()
for shape in 2x4x4 2x2x4 2x2x1; do
	submit --job-name="eval-$shape" --tpu-topology="$shape" job.sbatch
	small+=("$job")
done
for job in "$train" "${small[@]}"; do
	await "job $job to start its tasks" grep -qs 'tasks are up' "slurm-$job.out"
done
show squeue --format='%.5i %.11j %.8T %.5D %N'
show tpuslice map
show tpuslice status

say "Each task is told its place in the slice."
show cat "slurm-$train.out"
show cat "slurm-${small[1]}.out"

say "An interactive step gets a slice of its own."
show srun --tpu-topology=2x2x2 --label printenv TPU_WORKER_ID TPU_WORKER_HOSTNAMES

say "A shape that no slice can have is refused at once."
show_refused sbatch --tpu-topology=8x4x4 job.sbatch

# break_host_of JOB RESTART: breaks one of the job's hosts, and waits for that restart.
break_host_of() {
	local host

	host=$(scontrol show hostnames "$(squeue --noheader --jobs="$1" --format=%N)" | sed -n 20p)
	show tpuslice-sandbox fail "$host"
	await "job $1 to restart" prints $(($2 + 1)) grep -c 'tasks are up' "slurm-$1.out"
	show grep "^tpuslice: restart $2" "slurm-$1.out"
}

say "A chip breaks under the large job. It keeps its seven good cubes and gets the free one."
break_host_of "$train" 1

say "Another breaks, and no whole cube is left. The same job resumes on half the chips."
break_host_of "$train" 2
show tail -n 6 "slurm-$train.out"
show tpuslice history "$train"
show tpuslice map

say "When the jobs end, their slices are deformed."
show touch finished
await "the jobs to end" prints '' squeue --noheader
await "the slices to be deformed" prints '[]' tpuslice-sandbox slices
show tpuslice-sandbox slices
show tpuslice-sandbox down pod
say "Done in $SECONDS s. docs/sandbox.md shows how to keep such a cluster for yourself."
