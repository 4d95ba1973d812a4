#!/bin/bash
# sbatch --tpu-topology=SHAPE ray.sbatch python with_ray.py: a Ray node on each host of the slice.
set -eu
export TPUSLICE_JOIN_STEPS=yes

address_of() { scontrol show node "$1" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p'; }
start() {
	srun -N1 -n1 -w "$1" ray start --block --node-ip-address="$(address_of "$1")" \
		--resources='{"TPU": 4}' --num-cpus="${RAY_CPUS:-$SLURM_CPUS_ON_NODE}" "${@:2}" &
}

# Gives up if the latest step has ended.
await_nodes() {
	until [ "$(ray status 2>/dev/null | grep -c '^ 1 node_')" = "$1" ]; do
		kill -0 $!
		sleep 5
	done
}

mapfile -t hosts < <(scontrol show hostnames)
head=$(address_of "${hosts[0]}"):6379
start "${hosts[0]}" --head --port=6379 --include-dashboard=false --disable-usage-stats
export RAY_ADDRESS=$head
await_nodes 1
for host in "${hosts[@]:1}"; do
	start "$host" --address="$head"
done
await_nodes ${#hosts[@]}
"$@"
