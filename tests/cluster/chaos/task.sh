#!/bin/bash
# task.sh PORT TOKEN SECONDS: a task that asks the emulator what is formed, before and after its work.
# Each answer goes into a file of its own under sightings/.
port=$1 token=$2 seconds=$3

look() {
	local file=sightings/$SLURM_JOB_ID.$SLURMD_NODENAME.$$.$1 line

	exec 3<>"/dev/tcp/127.0.0.1/$port" || exit
	printf 'GET /emulator/slices HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n' "$token" >&3
	while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
	read -r -d '' line <&3
	read -r -d '' line <<-END
		{"job": "$SLURM_JOB_NAME", "run": $JOB_RUN, "restart": ${SLURM_RESTART_COUNT:-0},
		"hosts": "$JOB_HOSTS",
		"host": "$SLURMD_NODENAME", "owner": "$TPUSLICE_NAME", "topology": "$TPU_TOPOLOGY",
		"time": ${EPOCHREALTIME/,/.}, "slices": $line}
	END
	echo "$line" >"$file"
	# As a real task does, it crashes on a broken slice, whether or not the fabric shows that yet.
	[[ ! $line =~ \"$TPUSLICE_NAME\"[^{}]*\"(FAILED|broken)\" ]] || exit 1
}

look before
sleep "$seconds"
look after
